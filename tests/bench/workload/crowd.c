/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Many regions that share an address, a page, a key or a space, at three sizes, to show how each
 * cost grows. Only regcache has the calls. The addresses are made up, under the manual monitor.
 */
#include "workload.h"

#ifdef SUBJECT_REGCACHE_H

#include <regcache/monitor.h>

#define BASE TIB
#define PAGE (4 * KIB)
#define IN_A_PAGE 2048 /* none of these covers another, so a space keeps them all */

static int reg(void *ctx, const struct regcache_request *req, struct regcache_region *region)
{
	(void)ctx;
	(void)req;
	region->rkey = device_reg(NULL, 0);
	return 0;
}

static int dereg(void *ctx, struct regcache_region *region)
{
	(void)ctx;
	device_dereg(region->rkey);
	return 0;
}

static void open_cache(uint32_t flags)
{
	struct regcache_backend backend = { .size = sizeof(backend), .reg = reg, .dereg = dereg };
	struct regcache_config config = {
		.size = sizeof(config),
		.flags = flags,
		.align = 1,
		.max_regions = SIZE_MAX,
		.max_bytes = SIZE_MAX,
	};

	if (regcache_monitor_open("manual", &config.monitor) ||
	    regcache_open(&backend, &config, &cache))
		fail("cannot open the cache");
}

static handle take(struct regcache_request req)
{
	handle region;
	int err;

	req.size = sizeof(req);
	req.addr += BASE;
	err = regcache_get_ex(cache, &req, &region);
	if (unlikely(err))
		fail("regcache_get_ex: error %d", err);
	return region;
}

#define TAKE(...) take((struct regcache_request){ __VA_ARGS__ })

static handle in_own_space(size_t i)
{
	return TAKE(.len = PAGE, .space = i + 1);
}

static handle on_own_device(size_t i)
{
	return TAKE(.len = PAGE, .memory = REGCACHE_MEMORY(REGCACHE_MEMORY_HOST, i + 1));
}

static handle in_one_space(size_t i)
{
	return TAKE(.addr = i * STRIDE, .len = BUFFER, .space = 1);
}

static handle in_one_page(size_t i)
{
	return TAKE(.addr = i % IN_A_PAGE * 2, .len = 2, .space = i / IN_A_PAGE);
}

static handle private_one(size_t i)
{
	(void)i;
	return TAKE(.len = PAGE, .flags = REGCACHE_GET_PRIVATE);
}

static handle nested(size_t i)
{
	return TAKE(.len = (i + 1) * PAGE);
}

static handle sliding(size_t i)
{
	return TAKE(.addr = i * PAGE, .len = 2 * workload->count * PAGE,
		    .access = REGCACHE_LOCAL_WRITE);
}

static handle side_by_side(size_t i)
{
	return TAKE(.addr = i * STRIDE, .len = BUFFER, .access = REGCACHE_LOCAL_WRITE);
}

static handle (*member)(size_t i);

static void fill(handle (*get_member)(size_t i), uint32_t flags, bool held)
{
	member = get_member;
	open_cache(flags);
	for (size_t i = 0; i < workload->count; i++) {
		handle region = member(i);

		if (!held)
			put(region);
	}
}

#define SETUP(name, ...)                                                                           \
	static void setup_##name(void)                                                             \
	{                                                                                          \
		fill(__VA_ARGS__);                                                                 \
	}

SETUP(spaces, in_own_space, REGCACHE_MERGE, false)
SETUP(devices, on_own_device, REGCACHE_MERGE, false)
SETUP(space, in_one_space, 0, false)
SETUP(page, in_one_page, 0, false)
SETUP(private, private_one, 0, true)
SETUP(nested, nested, 0, true)
SETUP(sliding, sliding, 0, false)
SETUP(side_by_side, side_by_side, 0, false)

static void run_hits(struct runner *runner, size_t ops)
{
	while (ops--)
		put(member(pick(&runner->random, workload->count)));
}

static void run_retiring(struct runner *runner, size_t ops)
{
	while (ops--) {
		size_t i = pick(&runner->random, workload->count);

		regcache_retire(cache, member(i));
		put(member(i));
	}
}

static void run_whole_spaces(struct runner *runner, size_t ops)
{
	while (ops--) {
		size_t i = pick(&runner->random, workload->count);

		regcache_invalidate(cache, i + 1, 0, SIZE_MAX);
		put(in_own_space(i));
	}
}

static void run_parts_of_a_space(struct runner *runner, size_t ops)
{
	while (ops--) {
		size_t i = pick(&runner->random, workload->count);

		regcache_invalidate(cache, 1, BASE + i * STRIDE, BUFFER);
		put(in_one_space(i));
	}
}

/* Rights that no member has, so that it neither hits them nor replaces them. */
static void miss_and_retire(size_t ops, uintptr_t addr, size_t len)
{
	while (ops--)
		regcache_retire(cache,
				TAKE(.addr = addr, .len = len, .access = REGCACHE_REMOTE_READ));
}

static void run_at_the_start(struct runner *runner, size_t ops)
{
	(void)runner;
	miss_and_retire(ops, 0, 1);
}

static void run_in_the_middle(struct runner *runner, size_t ops)
{
	(void)runner;
	miss_and_retire(ops, workload->count * PAGE, PAGE);
}

static void run_over_all(struct runner *runner, size_t ops)
{
	(void)runner;
	miss_and_retire(ops, 0, workload->count * STRIDE);
}

static handle by_key(size_t i)
{
	handle region;
	int err = regcache_get_key(cache, 0, BASE + i * STRIDE, BUFFER, 0, &region);

	if (unlikely(err))
		fail("regcache_get_key: error %d", err);
	return region;
}

static void setup_key(void)
{
	setup_side_by_side();
	put(by_key(0));
}

static void run_keys(struct runner *runner, size_t ops)
{
	while (ops--)
		put(by_key(pick(&runner->random, workload->count)));
}

#define SIZE(name, about, size, regions, misses, crowd, how)                                       \
	{                                                                                          \
		"crowd-" name "-" size, size " " about,                                            \
			.count = (regions), .min_misses = (misses), .max_misses = (misses),        \
			.setup = setup_##crowd, .run = run_##how                                   \
	}
#define CROWD(name, about, ...)                                                                    \
	SIZE(name, about, "1k", 1000, __VA_ARGS__), SIZE(name, about, "10k", 10000, __VA_ARGS__),  \
		SIZE(name, about, "100k", 100000, __VA_ARGS__)

const struct workload crowd_workloads[] = {
	CROWD("spaces-hit", "spaces at one address: hit", 0, spaces, hits),
	CROWD("spaces-miss", "spaces at one address: invalidate one, and miss", 1, spaces,
	      whole_spaces),
	CROWD("devices", "devices at one address: retire and miss", 1, devices, retiring),
	CROWD("space", "regions in one space: invalidate one, and miss", 1, space,
	      parts_of_a_space),
	CROWD("page-hit", "two-byte regions in one page: hit", 0, page, hits),
	CROWD("page-miss", "two-byte regions in one page: retire and miss", 1, page, retiring),
	CROWD("private", "private regions at one address: miss and retire", 1, private,
	      at_the_start),
	CROWD("nested", "nested held regions: miss and retire", 1, nested, at_the_start),
	CROWD("sliding", "overlapping regions, other rights: miss and retire", 1, sliding,
	      in_the_middle),
	CROWD("under", "regions under a new one: miss and retire", 1, side_by_side, over_all),
	CROWD("key-get", "regions with one key: get by key", 0, key, keys),
	CROWD("key-miss", "regions with one key: retire and miss", 1, key, retiring),
	{ 0 },
};

#else

const struct workload crowd_workloads[] = { { 0 } };

#endif
