/* SPDX-License-Identifier: BSD-2-Clause */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include <regcache/device.h>
#include <regcache/inspect.h>
#include <regcache/monitor.h>
#include <regcache/peer.h>

#include "report.h"
#include "sections.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define LIST_SIZE 64

static const char *list_mechanisms(uint32_t set, char list[LIST_SIZE])
{
	static const struct {
		uint32_t bit;
		const char *name;
	} mechanisms[] = {
		{ REGCACHE_MECHANISM_HOOKS, "hooks" }, { REGCACHE_MECHANISM_UFFD, "uffd" },
		{ REGCACHE_MECHANISM_PROBE, "probe" }, { REGCACHE_MECHANISM_RELOC, "reloc" },
		{ REGCACHE_MECHANISM_HOST, "host" },   { REGCACHE_MECHANISM_KDREG2, "kdreg2" },
	};
	int len = 0;

	*list = '\0';
	for (size_t i = 0; i < COUNT(mechanisms); i++)
		if (set & mechanisms[i].bit)
			len += snprintf(list + len, LIST_SIZE - (size_t)len, "%s%s", len ? "+" : "",
					mechanisms[i].name);
	return list;
}

void rgc_info_one_monitor(const char *name)
{
	struct regcache_monitor_info info = { .size = sizeof(info) };
	int err = regcache_monitor_try(name, &info);
	char live[LIST_SIZE], missing[LIST_SIZE];

	list_mechanisms(info.live, live);
	list_mechanisms(info.missing, missing);
	if (!name)
		name = info.name;
	if (err)
		rgc_show_item(name, "cannot be opened");
	else if (!info.live)
		rgc_show_item(name, "keeps nothing");
	else if (info.missing)
		rgc_show_item(name, "works with %s, but without %s", live, missing);
	else if (info.live == REGCACHE_MECHANISM_HOST)
		rgc_show_item(name, "relies on the program's own calls");
	else
		rgc_show_item(name, "works with %s", live);
	rgc_show_flag("opens", !err);
	rgc_show_text("live", live);
	rgc_show_text("missing", missing);
	rgc_show_problem(err && !*info.reason ? strerror(-err) : info.reason, NULL);
}

void rgc_info_monitors(void)
{
	static const char *const names[] = { "auto",  "strict", "uffd",	  "hooks",
					     "reloc", "kdreg2", "manual", "none" };

	rgc_show_section("monitors", "Monitors", 10);
	for (size_t i = 0; i < COUNT(names); i++)
		rgc_info_one_monitor(names[i]);
}

void rgc_info_gpu_runtimes(void)
{
	static const struct {
		uint32_t kind;
		const char *name;
	} runtimes[] = {
		{ REGCACHE_MEMORY_CUDA, "cuda" },
		{ REGCACHE_MEMORY_ROCM, "rocm" },
		{ REGCACHE_MEMORY_ZE, "ze" },
	};

	rgc_show_section("gpu_runtimes", "GPU runtimes", 10);
	for (size_t i = 0; i < COUNT(runtimes); i++) {
		struct regcache_monitor *monitor;
		int err = regcache_device_monitor_open(runtimes[i].kind, &monitor);

		if (!err)
			regcache_monitor_close(monitor);
		rgc_show_item(runtimes[i].name, err ? "not found" : "found");
		rgc_show_flag("found", !err);
		rgc_show_problem(err && err != -ENOTSUP ? strerror(-err) : NULL, NULL);
	}
}

void rgc_info_peer_methods(void)
{
	static const uint32_t methods[] = { REGCACHE_PEER_XPMEM, REGCACHE_PEER_CMA,
					    REGCACHE_PEER_FD };

	rgc_show_section("peer_methods", "Peer methods", 10);
	for (size_t i = 0; i < COUNT(methods); i++) {
		struct regcache_peer_method_info info = { .size = sizeof(info) };
		int err = regcache_peer_try(NULL, methods[i], &info);

		rgc_show_item(info.name, err ? "does not work" : "works");
		rgc_show_flag("works", !err);
		rgc_show_problem(info.reason, info.remedy);
	}
}

static void report_setting(void *arg, const struct regcache_setting *setting)
{
	(void)arg;
	rgc_show_item(setting->name, "%s (%s)", setting->value, setting->origin);
	rgc_show_text("value", setting->value);
	rgc_show_text("origin", setting->origin);
	rgc_show_problem(setting->problem, NULL);
}

bool rgc_info_settings(void)
{
	rgc_show_section("settings", "Settings", 24);
	return regcache_list_settings(NULL, report_setting, NULL) == 0;
}
