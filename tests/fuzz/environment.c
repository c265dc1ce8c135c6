/* SPDX-License-Identifier: BSD-2-Clause */
/* The input is an environment, an assignment a line. */
#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include <regcache/inspect.h>
#include <regcache/monitor.h>

#include "fuzz.h"

#define MAX_LINES 16
#define MAX_SETTINGS (MAX_LINES + 32)

struct listing {
	size_t count;
	struct shown {
		char name[64], value[64], origin[64];
		bool refused;
	} settings[MAX_SETTINGS];
};

static char errors[8192];

static void note_error(void *arg, int level, const char *message)
{
	size_t used = strlen(errors);

	(void)arg;
	if (level == REGCACHE_LOG_ERROR)
		snprintf(errors + used, sizeof(errors) - used, "%s\n", message);
}

static void note_setting(void *arg, const struct regcache_setting *setting)
{
	struct listing *listing = arg;
	struct shown *shown = &listing->settings[listing->count];

	REQUIRE(listing->count < MAX_SETTINGS);
	if (setting->problem && strstr(setting->problem, "ignored"))
		return;
	snprintf(shown->name, sizeof(shown->name), "%s", setting->name);
	snprintf(shown->value, sizeof(shown->value), "%s", setting->value);
	snprintf(shown->origin, sizeof(shown->origin), "%s", setting->origin);
	shown->refused = setting->problem;
	listing->count++;
}

static const struct regcache_config listed_config = {
	.size = sizeof(listed_config),
	.flags = REGCACHE_FI_ENV,
	.log = note_error,
};

static int list(struct listing *listing)
{
	listing->count = 0;
	return regcache_list_settings(&listed_config, note_setting, listing);
}

/* An accepted size is what strtold() makes of it, times its unit, rounded down. */
static void check_size(const char *typed, const char *shown)
{
	static const char units[] = "kmgtp";
	long double wanted, got;
	const char *unit;
	char *end;

	wanted = strtold(typed, &end);
	if (end == typed || wanted > (long double)SIZE_MAX * 2) { /* a word */
		REQUIRE(strcmp(shown, "inf") == 0);
		return;
	}
	while (isspace((unsigned char)*end))
		end++;
	unit = *end ? strchr(units, tolower((unsigned char)*end)) : NULL;
	if (unit)
		wanted *= (long double)(UINT64_C(1) << 10 * (unit - units + 1));
	got = strcmp(shown, "inf") == 0 ? (long double)SIZE_MAX : strtold(shown, NULL);
	REQUIRE(got <= wanted + 2 && wanted <= got + 2);
}

/* An accepted time has a unit, unless it means "never", and is rounded up to a millisecond. */
static void check_time(const char *typed, const char *shown)
{
	static const struct {
		const char *start;
		long double ms;
	} units[] = { { "ms", 1 },   { "mil", 1 },    { "s", 1e3 },
		      { "m", 60e3 }, { "h", 3600e3 }, { "d", 86400e3 } };
	long double wanted, got;
	size_t unit = 0;
	char *end;

	wanted = strtold(typed, &end);
	if (wanted == 0 || wanted > (long double)SIZE_MAX * 2) {
		REQUIRE(strcmp(shown, "inf") == 0);
		return;
	}
	while (isspace((unsigned char)*end))
		end++;
	while (strncasecmp(end, units[unit].start, strlen(units[unit].start)) != 0)
		REQUIRE(++unit < sizeof(units) / sizeof(units[0]));
	wanted *= units[unit].ms;
	got = strcmp(shown, "inf") == 0 ? (long double)SIZE_MAX : strtold(shown, NULL);
	REQUIRE(got >= wanted * (1 - 1e-18L) && got <= wanted * (1 + 1e-18L) + 1);
}

static bool is_shown(const struct listing *listing, const char *name, uint64_t limit)
{
	for (const struct shown *at = listing->settings; at < listing->settings + listing->count;
	     at++)
		if (strcmp(at->name, name) == 0)
			return limit == (strcmp(at->value, "inf") == 0
						 ? UINT64_MAX
						 : strtoull(at->value, NULL, 10));
	return false;
}

static void check_limits(struct regcache *cache, const struct listing *listing)
{
	struct regcache_limits limits = { .size = sizeof(limits) };

	REQUIRE(regcache_read_limits(cache, &limits) == 0);
	REQUIRE(is_shown(listing, "REGCACHE_MAX_REGIONS", limits.max_regions));
	REQUIRE(is_shown(listing, "REGCACHE_MAX_BYTES", limits.max_bytes));
	REQUIRE(is_shown(listing, "REGCACHE_MAX_DEVICE_REGIONS", limits.max_device_regions));
	REQUIRE(is_shown(listing, "REGCACHE_MAX_DEVICE_BYTES", limits.max_device_bytes));
	REQUIRE(is_shown(listing, "REGCACHE_MAX_IDLE", limits.max_idle_ms));
}

/* What is shown can be typed, in either case and among blanks, and means the same. */
static void check_round_trip(const struct listing *listing, size_t which)
{
	const struct shown *shown = &listing->settings[which];
	char assignment[160], *only[] = { assignment, NULL }, **before = environ;
	struct listing again;

	snprintf(assignment, sizeof(assignment), "%s= %s\t", shown->name, shown->value);
	for (char *at = assignment; *at; at++)
		*at = (char)toupper((unsigned char)*at);
	environ = only;
	REQUIRE(list(&again) == 0);
	environ = before;
	REQUIRE(strcmp(again.settings[which].value, shown->value) == 0);
	REQUIRE(strcmp(again.settings[which].origin, shown->name) == 0);
}

static int reg(void *ctx, const struct regcache_request *req, struct regcache_region *region)
{
	(void)req;
	(void)region;
	++*(int *)ctx;
	return 0;
}

static int dereg(void *ctx, struct regcache_region *region)
{
	(void)region;
	--*(int *)ctx;
	return 0;
}

/* On a monitor of our own, which changes nothing in the process. Returns the open's result. */
static int open_and_use(const struct listing *listing)
{
	int live = 0, err;
	struct regcache_backend backend = {
		.size = sizeof(backend), .ctx = &live, .reg = reg, .dereg = dereg
	};
	struct regcache_config config = listed_config;
	const struct regcache_region *region;
	struct regcache *cache;

	REQUIRE(regcache_monitor_open("manual", &config.monitor) == 0);
	err = regcache_open(&backend, &config, &cache);
	if (!err) {
		check_limits(cache, listing);
		REQUIRE(regcache_get(cache, &live, sizeof(live), 0, &region) == 0);
		regcache_put(cache, region);
		REQUIRE(regcache_close(cache) == 0 && live == 0);
	}
	REQUIRE(regcache_monitor_close(config.monitor) == 0);
	return err;
}

static bool is_quiet(const struct listing *listing)
{
	for (size_t i = 0; i < listing->count; i++)
		if (strcmp(listing->settings[i].name, "REGCACHE_LOG") == 0)
			return strcmp(listing->settings[i].value, "off") == 0;
	return false;
}

static void check_environment(void)
{
	struct listing listing;
	int err = list(&listing);
	bool refused = false;

	errors[0] = '\0';
	REQUIRE(open_and_use(&listing) == err);
	for (size_t i = 0; i < listing.count; i++) {
		const struct shown *shown = &listing.settings[i];

		refused |= shown->refused;
		if (shown->refused) {
			REQUIRE(is_quiet(&listing) || strstr(errors, shown->origin));
		} else if (strcmp(shown->origin, "default") != 0) {
			check_round_trip(&listing, i);
			if (strstr(shown->name, "_MAX_IDLE"))
				check_time(getenv(shown->origin), shown->value);
			else if (strstr(shown->name, "_MAX_"))
				check_size(getenv(shown->origin), shown->value);
		}
	}
	REQUIRE(err == (refused ? -EINVAL : 0));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size), *rest = text, **before = environ;
	char *lines[MAX_LINES + 1] = { NULL };

	/* Each in a block of its own, so that reading past its end is caught. */
	for (size_t i = 0; i < MAX_LINES && rest; i++)
		lines[i] = strdup(strsep(&rest, "\n"));
	environ = lines;
	check_environment();
	environ = before;
	for (size_t i = 0; i < MAX_LINES; i++)
		free(lines[i]);
	free(text);
	return 0;
}
