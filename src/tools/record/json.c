// SPDX-License-Identifier: BSD-2-Clause
#include "json.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <regcache/inspect.h>

#include "base/text.h"
#include "os/memlock.h"
#include "utf8.h"

#define FORMAT_VERSION 1
#define LONGEST_VALUE 32
#define ESCAPED_SIZE (sizeof("\\u0000") - 1)

struct json {
	char *text;
	size_t size;
};

#define PUT(json, ...) rgc_append((json).text, (json).size, __VA_ARGS__)

static void put_string(struct json json, const char *string)
{
	PUT(json, "\"");
	while (*string) {
		uint32_t code;
		size_t len = rgc_utf8_decode((const unsigned char *)string, &code);

		if (!len || code < ' ' || code == '"' || code == '\\')
			PUT(json, "\\u%04" PRIx32, len ? code : 0xfffd);
		else
			PUT(json, "%.*s", (int)len, string);
		string += len ? len : 1;
	}
	PUT(json, "\"");
}

/* With a comma, unless it is the first of its object. */
static void put_key(struct json json, const char *key)
{
	const size_t len = strlen(json.text);

	if (len && json.text[len - 1] != '{')
		PUT(json, ",");
	put_string(json, key);
	PUT(json, ":");
}

static void put_text(struct json json, const char *key, const char *value)
{
	put_key(json, key);
	put_string(json, value);
}

/* The greatest number stands for no limit, or for one that is not known. */
static void put_number(struct json json, const char *key, uint64_t value)
{
	put_key(json, key);
	if (value == UINT64_MAX)
		PUT(json, "null");
	else
		PUT(json, "%" PRIu64, value);
}

/* A value of NULL: the library knows no such setting, or no such value. */
static void put_setting(struct rgc_identity *identity, const char *name, const char *value)
{
	const struct json json = { identity->settings, sizeof(identity->settings) };
	char shortened[LONGEST_VALUE + 1];

	if (strlen(json.text) + (strlen(name) + sizeof(shortened)) * ESCAPED_SIZE >= json.size)
		return;
	snprintf(shortened, sizeof(shortened), "%s", value ? value : "");
	if (value)
		put_text(json, name, shortened);
	else
		put_number(json, name, UINT64_MAX);
}

static void note_setting(void *identity, const struct regcache_setting *setting)
{
	if (strcmp(setting->origin, "default") != 0)
		put_setting(identity, setting->name, setting->problem ? NULL : setting->value);
}

void rgc_json_note_settings(struct rgc_identity *identity)
{
	static const char *const others[] = { "UCX_RCACHE_ENABLE", "MALLOC_TRIM_THRESHOLD_" };

	regcache_list_settings(NULL, note_setting, identity);
	for (size_t i = 0; i < RGC_COUNT(others); i++)
		if (secure_getenv(others[i]))
			put_setting(identity, others[i], secure_getenv(others[i]));
}

static void put_account(struct json json, const struct rgc_account *account)
{
	PUT(json, "{");
	put_text(json, "name", account->name);
	put_text(json, "monitor", account->monitor.name);
	put_text(json, "monitor_problem", account->monitor.reason);
	put_number(json, "max_regions", account->limits.max_regions);
	put_number(json, "max_bytes", account->limits.max_bytes);
	put_number(json, "max_device_regions", account->limits.max_device_regions);
	put_number(json, "max_device_bytes", account->limits.max_device_bytes);
	put_number(json, "most_regions", account->most_regions);
	put_number(json, "most_bytes", account->most_bytes);
	put_number(json, "peak_regions", account->regions.peak);
	put_number(json, "peak_bytes", account->bytes.peak);
	put_number(json, "fallbacks", account->stats.fallbacks);
	put_number(json, "regs", account->regs);
	put_number(json, "device_regs", account->device_regs);
	put_number(json, "regs_when_full", account->regs_when_full);
	put_number(json, "reg_ns", account->reg_ns);
	put_number(json, "quartile_reg_ns",
		   rgc_durations_quartile(&account->reg_times, account->regs));
	put_number(json, "dereg_ns", account->dereg_ns);
#define PUT_COUNTER(name) put_number(json, #name, account->stats.name);
	RGC_RECORD_COUNTERS(PUT_COUNTER)
#undef PUT_COUNTER
	PUT(json, "}");
}

static void put_sample(struct json json, struct rgc_record_sample sample, const char *after)
{
	PUT(json, "[%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64 "]%s", sample.ms, sample.hits,
	    sample.misses, sample.pinned, after);
}

void rgc_json_render(char text[RGC_JSON_SIZE], const struct rgc_identity *identity,
		     const struct rgc_figures *figures, struct rgc_record_sample now, bool finished)
{
	const struct json json = { text, RGC_JSON_SIZE };

	text[0] = '\0';
	PUT(json, "{");
	put_text(json, "format", "regcache-report");
	put_number(json, "version", FORMAT_VERSION);
	put_text(json, "library", regcache_version());
	put_text(json, "host", identity->host);
	put_text(json, "command", identity->command);
	put_number(json, "pid", (uint64_t)identity->pid);
	put_number(json, "rank", (uint64_t)identity->rank);
	put_number(json, "ranks", (uint64_t)identity->ranks);
	put_number(json, "start_ms", identity->start_ms);
	put_number(json, "memlock", rgc_lockable());
	put_number(json, "peak_pinned_bytes", figures->pinned.peak);
	put_number(json, "caches_left_out", figures->caches_left_out);
	PUT(json, ",\"finished\":%s,\n\"settings\":{%s},\n\"passed\":{",
	    finished ? "true" : "false", identity->settings);
	for (size_t i = 0; i < RGC_RECORD_REASONS && figures->passed[i].reason; i++)
		put_number(json, figures->passed[i].reason, figures->passed[i].count);
	PUT(json, "},\n\"caches\":[");
	for (size_t i = 0; i < figures->account_count; i++) {
		PUT(json, "%s", i ? ",\n" : "");
		put_account(json, &figures->accounts[i]);
	}
	PUT(json, "],\n\"samples\":[");
	for (size_t i = 0; i < figures->sample_count; i++)
		put_sample(json, figures->samples[i], ",");
	put_sample(json, now, "]}\n");
}
