/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/config.h"

#include <regcache/inspect.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "base/parse.h"
#include "base/sized.h"
#include "monitor/monitor.h"
#include "os/limits.h"

#define PREFIX "REGCACHE_"
#define DEFAULT_MAX_REGIONS 65536
#define CONFIG_SIZE_1_0 RGC_SIZE_THROUGH(struct regcache_config, size)
#define KNOWN_FLAGS                                                                                \
	((uint32_t)(REGCACHE_MERGE | REGCACHE_EXACT_ACCESS | REGCACHE_NO_IDLE |                    \
		    REGCACHE_KEEP_SHARED | REGCACHE_FI_ENV | REGCACHE_TIME_REG |                   \
		    REGCACHE_LAZY_DEREG | REGCACHE_WHOLE_ALLOCATIONS | REGCACHE_NO_POLL))

/* Those by which regcache-run speaks to the libraries that it preloads */
#define RUN_PREFIX PREFIX "RUN_"

enum {
	LOG,
	DISABLE,
	MONITOR,
	MAX_REGIONS,
	MAX_BYTES,
	MAX_DEVICE_REGIONS,
	MAX_DEVICE_BYTES,
	MAX_IDLE,
	KEEP_SHARED,
	WHOLE_ALLOCATIONS,
	NO_POLL,
	STATS,
	TRUST_PINS, /* which a monitor reads for itself */
	SETTINGS
};

/* The switches that are also a cache's flags */
static const uint32_t flag_of[SETTINGS] = {
	[KEEP_SHARED] = REGCACHE_KEEP_SHARED,
	[WHOLE_ALLOCATIONS] = REGCACHE_WHOLE_ALLOCATIONS,
	[NO_POLL] = REGCACHE_NO_POLL,
};

struct value {
	size_t number;
	const char *word; /* if it is not a size or a time */
};

struct type {
	bool (*parse)(const char *text, struct value *value);
	const char *problem;
	const char *unit; /* in which a number is shown */
};

struct setting {
	struct value value;
	const char *origin;
	const char *bad_name, *bad_text; /* a variable that could not be read */
};

static const char *const levels[] = { "off", "error", "warn", "info", "debug" };

static struct value switch_value(bool on)
{
	return (struct value){ on, on ? "on" : "off" };
}

static bool parse_switch(const char *text, struct value *value)
{
	bool on = false;

	if (rgc_parse_switch(text, &on))
		return false;
	*value = switch_value(on);
	return true;
}

static bool parse_size(const char *text, struct value *value)
{
	return rgc_parse_size(text, &value->number) == 0;
}

static bool parse_age(const char *text, struct value *value)
{
	if (rgc_parse_word(text, "0 off no none never"))
		value->number = 0;
	else if (rgc_parse_ms(text, &value->number))
		return false;
	value->number = value->number ? value->number : SIZE_MAX;
	return true;
}

static bool parse_monitor(const char *text, struct value *value)
{
	value->word = rgc_monitor_name(text);
	return value->word;
}

static bool parse_level(const char *text, struct value *value)
{
	static const char *const spellings[] = {
		"off none no false 0", "error errors",	"warn warning warnings",
		"info on yes true 1",  "debug trace 2",
	};

	for (size_t level = 0; level < RGC_COUNT(levels); level++)
		if (rgc_parse_word(text, spellings[level])) {
			*value = (struct value){ level, levels[level] };
			return true;
		}
	return false;
}

static const struct type switch_type = { parse_switch, "expected 1, on, yes, 0, off or no", "" };
static const struct type size_type = { parse_size, "expected a number like 4096, 1.5G or inf", "" };
static const struct type age_type = {
	parse_age, "expected a time with its unit, like 500ms, 30s or 5min, or inf", "ms"
};
static const struct type monitor_type = { parse_monitor, "expected " RGC_MONITOR_NAMES, "" };
static const struct type level_type = { parse_level, "expected off, error, warn, info or debug",
					"" };

static const struct variable {
	const char *name, *libfabric_name;
	const struct type *type;
} variables[SETTINGS] = {
	[LOG] = { PREFIX "LOG", NULL, &level_type },
	[DISABLE] = { PREFIX "DISABLE", NULL, &switch_type },
	[MONITOR] = { PREFIX "MONITOR", "FI_MR_CACHE_MONITOR", &monitor_type },
	[MAX_REGIONS] = { PREFIX "MAX_REGIONS", "FI_MR_CACHE_MAX_COUNT", &size_type },
	[MAX_BYTES] = { PREFIX "MAX_BYTES", "FI_MR_CACHE_MAX_SIZE", &size_type },
	[MAX_DEVICE_REGIONS] = { PREFIX "MAX_DEVICE_REGIONS", NULL, &size_type },
	[MAX_DEVICE_BYTES] = { PREFIX "MAX_DEVICE_BYTES", NULL, &size_type },
	[MAX_IDLE] = { PREFIX "MAX_IDLE", NULL, &age_type },
	[KEEP_SHARED] = { PREFIX "KEEP_SHARED", NULL, &switch_type },
	[WHOLE_ALLOCATIONS] = { PREFIX "WHOLE_ALLOCATIONS", NULL, &switch_type },
	[NO_POLL] = { PREFIX "NO_POLL", NULL, &switch_type },
	[STATS] = { PREFIX "STATS", NULL, &switch_type },
	[TRUST_PINS] = { RGC_TRUST_PINS, NULL, &switch_type },
};

/* A bad value is reported even where something else would have outranked it. */
static void read_variable(struct setting *setting, int which, const char *name)
{
	bool libfabrics = name != variables[which].name;
	const char *text = rgc_getenv(name);
	struct value value = { 0 };

	/* libfabric has monitors that we lack, and reads a size of 0 as its default. */
	if (!text || (libfabrics && which == MONITOR && rgc_parse_word(text, "import kdreg2")))
		return;
	if (!variables[which].type->parse(text, &value)) {
		setting->bad_name = name;
		setting->bad_text = text;
	} else if (!setting->origin && !(libfabrics && which == MAX_BYTES && !value.number)) {
		setting->value = value;
		setting->origin = name;
	}
}

static struct value default_value(int which, const struct regcache_config *config)
{
	size_t level = config->log ? REGCACHE_LOG_INFO : 0;

	switch (which) {
	case LOG:
		return (struct value){ level, levels[level] };
	case MONITOR:
		return (struct value){ 0, "auto" };
	case MAX_REGIONS:
	case MAX_DEVICE_REGIONS:
		return (struct value){ DEFAULT_MAX_REGIONS, NULL };
	case MAX_BYTES:
		return (struct value){ rgc_share_of_ram() / 2, NULL };
	case MAX_DEVICE_BYTES:
	case MAX_IDLE:
		return (struct value){ SIZE_MAX, NULL };
	default:
		return switch_value(false);
	}
}

/* Release 1.0 had only the host's limits, and whoever set those meant the devices too. */
static void inherit(struct setting *device, const struct setting *host)
{
	if (device->origin || !host->origin)
		return;
	device->value = host->value;
	device->origin = "default";
}

static void resolve(const struct regcache_config *config, struct setting settings[SETTINGS])
{
	memset(settings, 0, SETTINGS * sizeof(*settings));
	settings[MONITOR].value.word = config->monitor ? config->monitor->name : NULL;
	settings[MAX_REGIONS].value.number = config->max_regions;
	settings[MAX_BYTES].value.number = config->max_bytes;
	settings[MAX_DEVICE_REGIONS].value.number = config->max_device_regions;
	settings[MAX_DEVICE_BYTES].value.number = config->max_device_bytes;
	settings[MAX_IDLE].value.number = config->max_idle_ms;
	for (int i = 0; i < SETTINGS; i++)
		if (config->flags & flag_of[i])
			settings[i].value = switch_value(true);

	for (int i = 0; i < SETTINGS; i++) {
		struct setting *setting = &settings[i];

		if (setting->value.number || setting->value.word)
			setting->origin = "program";
		read_variable(setting, i, variables[i].name);
		if (config->flags & REGCACHE_FI_ENV && variables[i].libfabric_name)
			read_variable(setting, i, variables[i].libfabric_name);
	}
	inherit(&settings[MAX_DEVICE_REGIONS], &settings[MAX_REGIONS]);
	inherit(&settings[MAX_DEVICE_BYTES], &settings[MAX_BYTES]);
	for (int i = 0; i < SETTINGS; i++)
		if (!settings[i].origin) {
			settings[i].value = default_value(i, config);
			settings[i].origin = "default";
		}
}

static bool is_named(const char *assignment, size_t len, const char *name)
{
	return strlen(name) == len && !strncmp(assignment, name, len);
}

/* Finds the next of our variables that means nothing. Returns its value, or NULL. */
static const char *next_unknown(char ***at, char *name, size_t size)
{
	while (*at && **at && !getauxval(AT_SECURE)) {
		const char *assignment = *(*at)++;
		size_t len = strcspn(assignment, "=");
		bool known = strncmp(assignment, RUN_PREFIX, strlen(RUN_PREFIX)) == 0;

		for (int i = 0; i < SETTINGS; i++)
			known |= is_named(assignment, len, variables[i].name);
		if (known || strncmp(assignment, PREFIX, strlen(PREFIX)) != 0 || !assignment[len])
			continue;
		name[0] = '\0';
		rgc_append(name, size, "%.*s", (int)len, assignment);
		return assignment + len + 1;
	}
	return NULL;
}

/* Returns NULL, or what is wrong. */
static const char *read_struct(const struct regcache_config *theirs, struct regcache_config *config)
{
	*config = (struct regcache_config){ .size = sizeof(*config) };
	if (theirs && rgc_sized_read(config, sizeof(*config), theirs, CONFIG_SIZE_1_0))
		return "its size is not set, or it has fields that this version does not know";
	if (config->flags & ~KNOWN_FLAGS)
		return "it has unknown flags";
	if (config->align & (config->align - 1))
		return "its alignment is not a power of two";
	return NULL;
}

int rgc_config_read(const struct regcache_config *theirs, struct rgc_config *ours)
{
	struct setting settings[SETTINGS];
	struct regcache_config config;
	const char *problem = read_struct(theirs, &config);
	char **at = environ, name[64];
	int err = problem ? -EINVAL : 0;

	resolve(&config, settings);
	*ours = (struct rgc_config){
		.log = { config.log, config.log_arg, (int)settings[LOG].value.number, "" },
		.flags = config.flags,
		.align = config.align,
		.max_regions = settings[MAX_REGIONS].value.number,
		.max_bytes = settings[MAX_BYTES].value.number,
		.max_device_regions = settings[MAX_DEVICE_REGIONS].value.number,
		.max_device_bytes = settings[MAX_DEVICE_BYTES].value.number,
		.max_idle_ms = settings[MAX_IDLE].value.number,
		.monitor = config.monitor,
		.monitor_name = settings[MONITOR].value.word,
		.print_stats = settings[STATS].value.number,
	};
	ours->disabled = settings[DISABLE].value.number || !ours->max_regions || !ours->max_bytes;
	for (int i = 0; i < SETTINGS; i++)
		if (settings[i].value.number)
			ours->flags |= flag_of[i];
	if (ours->print_stats)
		ours->flags |= REGCACHE_TIME_REG;
	rgc_append(ours->log.name, sizeof(ours->log.name), "%s", config.name ? config.name : "");
	/* Whoever misspelt the level was asking for messages. */
	if (settings[LOG].bad_name)
		ours->log.level = REGCACHE_LOG_WARN;

	if (problem)
		rgc_log(&ours->log, REGCACHE_LOG_ERROR, "the configuration is refused: %s",
			problem);
	for (int i = 0; i < SETTINGS; i++)
		if (settings[i].bad_name) {
			rgc_log(&ours->log, REGCACHE_LOG_ERROR, "%s=\"%.200s\": %s",
				settings[i].bad_name, settings[i].bad_text,
				variables[i].type->problem);
			err = -EINVAL;
		}
	while (next_unknown(&at, name, sizeof(name)))
		rgc_log(&ours->log, REGCACHE_LOG_WARN, "%s is not a setting, and is ignored", name);
	return err;
}

int regcache_list_settings(const struct regcache_config *config,
			   void (*visit)(void *arg, const struct regcache_setting *setting),
			   void *arg)
{
	struct regcache_setting shown = { .size = sizeof(shown) };
	struct setting settings[SETTINGS];
	struct regcache_config ours;
	char **at = environ, text[64];
	int err = 0;

	if (!visit || read_struct(config, &ours))
		return -EINVAL;
	resolve(&ours, settings);
	for (int i = 0; i < SETTINGS; i++) {
		const struct setting *setting = &settings[i];

		text[0] = '\0';
		if (setting->value.word || setting->value.number == SIZE_MAX)
			rgc_append(text, sizeof(text), "%s",
				   setting->value.word ? setting->value.word : "inf");
		else
			rgc_append(text, sizeof(text), "%zu%s", setting->value.number,
				   variables[i].type->unit);
		shown.name = variables[i].name;
		shown.value = setting->bad_name ? setting->bad_text : text;
		shown.origin = setting->bad_name ? setting->bad_name : setting->origin;
		shown.problem = setting->bad_name ? variables[i].type->problem : NULL;
		visit(arg, &shown);
		if (setting->bad_name)
			err = -EINVAL;
	}
	shown.name = shown.origin = text;
	shown.problem = "not a setting, and ignored";
	while ((shown.value = next_unknown(&at, text, sizeof(text))))
		visit(arg, &shown);
	return err;
}
