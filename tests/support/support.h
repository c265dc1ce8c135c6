/* SPDX-License-Identifier: BSD-2-Clause */
/* What the cmocka tests share. */
#ifndef SUPPORT_H
#define SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <cmocka.h>

#include <regcache.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

#define EXIT_SKIPPED 77

/* True in the child that runs a scenario (scenario.h), where a skip is an exit. */
extern bool in_scenario;

/* Skips for want of hardware, or of a feature that this kernel or sanitizer does not have. */
void skip_because(const char *reason);
/* Skips for want of something that scripts/test installs. With CI=true that is a failure. */
void skip_unless_ci(const char *reason);

size_t page_size(void);
/* Private anonymous pages with an inaccessible page on either side, so a VMA of their own. */
void *map_fenced(size_t len);
void unmap_fenced(void *addr, size_t len);

/* xorshift64*; the state must not be 0. */
uint64_t next_random(uint64_t *state);

/* A backend that pins nothing. It counts its calls, and gives each registration a new key. */
struct counter {
	atomic_ulong regs, deregs, closes;
};

struct regcache_backend counting_backend(struct counter *counter);

static inline struct regcache_stats stats_of(struct regcache *cache)
{
	struct regcache_stats stats = { .size = sizeof(stats) };

	assert_int_equal(regcache_read_stats(cache, &stats), 0);
	return stats;
}

/* A get and a put. Returns the region's remote key. */
static inline uint64_t cycle(struct regcache *cache, const void *addr, size_t len, uint32_t access)
{
	const struct regcache_region *region;
	uint64_t rkey;

	assert_int_equal(regcache_get(cache, addr, len, access, &region), 0);
	rkey = region->rkey;
	regcache_put(cache, region);
	return rkey;
}

size_t count_descriptors(void);

bool linux_is_at_least(unsigned major, unsigned minor);
bool kernel_has_quirk(uint64_t quirk);

#endif
