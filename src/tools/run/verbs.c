// SPDX-License-Identifier: BSD-2-Clause
/* The verbs adapter, and the settings that make UCX rely on it. The user's own settings win. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/parse.h"
#include "run.h"

#define BLANKS " \t"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* The value that a line of ucx.conf gives to the variable, or NULL. */
static char *value_in_line(char *line, const char *name)
{
	if (!strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		line += strlen(BYTE_ORDER_MARK);
	line += strspn(line, BLANKS);
	if (strncmp(line, name, strlen(name)) != 0)
		return NULL;
	line += strlen(name);
	line += strspn(line, BLANKS);
	if (*line != '=' && *line != ':')
		return NULL;
	line[strcspn(line, ";\r\n")] = '\0';
	return line + 1;
}

/* Replaces `*value` if the folder's ucx.conf sets the variable, in whichever section. */
static void read_file(const char *folder, const char *name, char **value)
{
	char *path = rgc_run_format("%s/ucx.conf", folder), *line = NULL;
	FILE *file = fopen(path, "re");
	size_t size = 0;

	free(path);
	if (!file)
		return;
	while (getline(&line, &size, file) > 0) {
		const char *found = value_in_line(line, name);

		if (found) {
			free(*value);
			*value = rgc_run_format("%s", found);
		}
	}
	free(line);
	fclose(file);
}

/* What the user has set, or NULL. A variable of ours would outrank the files. The caller frees it.
 */
static char *users_value(const char *name)
{
	const char *const folders[] = { "/etc/ucx", rgc_run_get("HOME"),
					rgc_run_get("UCX_CONFIG_DIR"), "." };
	char *value = NULL;

	if (rgc_run_get(name))
		return rgc_run_format("%s", rgc_run_get(name));
	for (size_t i = 0; i < RGC_COUNT(folders); i++)
		if (folders[i])
			read_file(folders[i], name, &value);
	return value;
}

static bool is_set(const char *name)
{
	char *value = users_value(name);
	bool set = value;

	free(value);
	return set;
}

/* UCX_IB_X falls back on UCX_X, so either is the user's word. */
static void set_for_ib(const char *setting, const char *value)
{
	char *own = rgc_run_format("UCX_IB_%s", setting);
	char *general = rgc_run_format("UCX_%s", setting);

	if (!is_set(own) && !is_set(general))
		rgc_run_set(own, value);
	free(general);
	free(own);
}

static void turn_off_ucx_cache(void)
{
	char *choice = users_value("UCX_RCACHE_ENABLE");
	const bool stays_on = choice && !rgc_parse_word(choice, "n no off 0");

	if (!choice)
		rgc_run_set("UCX_RCACHE_ENABLE", "n");
	free(choice);
	if (stays_on)
		return;
	/* Older versions have a second cache, in the memory domain. */
	set_for_ib("REG_METHODS", "direct");
	/* With no cache of its own, UCX would think registration dear and copy instead. */
	set_for_ib("MEM_REG_OVERHEAD", "50ns");
	set_for_ib("MEM_REG_GROWTH", "0");
	/* Each rank would warn of those that its version, or its transport, has no use for. */
	if (!is_set("UCX_WARN_UNUSED_ENV_VARS"))
		rgc_run_set("UCX_WARN_UNUSED_ENV_VARS", "n");
}

bool rgc_run_use_verbs(void)
{
	if (!rgc_run_preload("verbs", "libregcache-ibverbs.so"))
		return false;
	turn_off_ucx_cache();
	return true;
}
