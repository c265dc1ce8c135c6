/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Uses a cache through a page change. It prints the same however it was linked, and whether it
 * was compiled as C or as C++, as a program or with -DPLUGIN.
 */
#include <string.h>
#include <sys/mman.h>

#include <regcache/inspect.h>
#include <regcache/monitor.h>
#include <regcache/shm.h>

#include "expect.h"

#define LEN ((size_t)1 << 20)

#ifdef PLUGIN
#define main plugin_main
int plugin_main(void);
#endif

static void *map(void *at, int flags)
{
	void *buffer =
		mmap(at, LEN, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);

	EXPECT(buffer != MAP_FAILED);
	return buffer;
}

static uint64_t key_of(struct regcache *cache, const void *buffer)
{
	const struct regcache_region *region;
	uint64_t key;

	EXPECT(regcache_get(cache, buffer, LEN, REGCACHE_REMOTE_READ, &region) == 0);
	key = region->rkey;
	regcache_put(cache, region);
	return key;
}

int main(void)
{
	struct regcache_monitor_info info;
	struct regcache_backend backend;
	void *buffer = map(NULL, 0);
	struct regcache *cache;
	uint64_t key;

	memset(&backend, 0, sizeof(backend));
	backend.size = sizeof(backend);
	info.size = sizeof(info);
	EXPECT(regcache_shm_backend(0, 0, &backend) == 0);
	EXPECT(regcache_open(&backend, NULL, &cache) == 0);
	EXPECT(regcache_monitor_query(regcache_monitor_of(cache), &info) == 0);

	key = key_of(cache, buffer);
	EXPECT((key_of(cache, buffer) == key) == (info.live != 0));
	EXPECT(key_of(cache, map(buffer, MAP_FIXED)) != key);
	EXPECT(regcache_close(cache) == 0);
	EXPECT(munmap(buffer, LEN) == 0);
	printf("regcache %s, mechanisms %#x\n", regcache_version(), info.live);
	return 0;
}
