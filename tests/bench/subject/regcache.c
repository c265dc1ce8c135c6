/* SPDX-License-Identifier: BSD-2-Clause */
#include "subject/regcache.h"
#include "device.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <regcache/inspect.h>
#include <regcache/monitor.h>

struct regcache *cache;

static int reg(void *ctx, const struct regcache_request *req, struct regcache_region *region)
{
	(void)ctx;
	(void)req;
	region->lkey = device_reg((void *)region->addr, region->len);
	return 0;
}

static int reg_with_key(void *ctx, const struct regcache_request *req,
			struct regcache_region *region)
{
	int err = reg(ctx, req, region);

	region->rkey = device_calls.regs;
	return err;
}

static int dereg(void *ctx, struct regcache_region *region)
{
	(void)ctx;
	device_dereg(region->lkey);
	return 0;
}

static void open_backend(struct regcache_backend backend, size_t limit)
{
	struct regcache_config config = {
		.size = sizeof(config),
		.max_regions = limit ? limit : SIZE_MAX,
		.max_bytes = SIZE_MAX,
	};
	int err;

	backend.size = sizeof(backend);
	err = regcache_open(&backend, &config, &cache);
	if (err)
		fail("regcache_open: %s", strerror(-err));
}

static void open_cache(size_t limit, bool threaded)
{
	(void)threaded;
	open_backend((struct regcache_backend){ .reg = reg, .dereg = dereg }, limit);
}

void open_with_distinct_keys(void)
{
	open_backend((struct regcache_backend){ .reg = reg_with_key, .dereg = dereg },
		     workload->limit);
}

static struct regcache_monitor_info query_monitor(void)
{
	struct regcache_monitor_info info = { .size = sizeof(info) };

	if (regcache_monitor_query(regcache_monitor_of(cache), &info))
		fail("cannot query the monitor");
	return info;
}

static const char *version(void)
{
	const struct regcache_monitor_info info = query_monitor();
	char libc[32] = "another libc";
	static char text[160];

	confstr(_CS_GNU_LIBC_VERSION, libc, sizeof(libc));
	snprintf(text, sizeof(text), "regcache %s on %s, monitor %s:%s%s%s%s%s", regcache_version(),
		 libc, info.name, info.live & REGCACHE_MECHANISM_HOOKS ? " hooks" : "",
		 info.live & REGCACHE_MECHANISM_RELOC ? " reloc" : "",
		 info.live & REGCACHE_MECHANISM_UFFD ? " uffd" : "",
		 info.live & REGCACHE_MECHANISM_PROBE ? " probe" : "",
		 info.missing ? " (incomplete)" : "");
	return text;
}

static void check_denied(void)
{
	const struct regcache_monitor_info info = query_monitor();

	if (strcmp(info.name, "auto") != 0)
		skip("it is for the default monitor, and this is %s", info.name);
	if (info.live != REGCACHE_MECHANISM_HOOKS)
		fail("not on the hooks alone: %s. %s", version(), info.reason);
}

const struct subject subject = {
	.version = version,
	.open = open_cache,
	.check_denied = check_denied,
};
