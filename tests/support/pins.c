/* SPDX-License-Identifier: BSD-2-Clause */
#include "pins.h"

#include <errno.h>
#include <unistd.h>

#include "check/call.h"
#include "scenario.h"

#define SLOTS 1024
#define PATIENCE_SECONDS 30

struct rgc_oracle *open_oracle(unsigned slots)
{
	struct rgc_oracle *oracle = NULL;
	int err = rgc_oracle_uring(slots, &oracle);

	if (err == -ENOSYS || err == -EPERM)
		skip_unless_ci("io_uring is denied, or the build lacks liburing");
	assert_int_equal(err, 0);
	return oracle;
}

struct regcache *open_cache(struct regcache_backend backend, const struct regcache_config *config)
{
	struct regcache_config sized = config ? *config : (struct regcache_config){ 0 };
	struct regcache *cache;

	sized.size = sizeof(sized);
	assert_int_equal(regcache_open(&backend, &sized, &cache), 0);
	return cache;
}

struct pinned open_pinned(const struct regcache_config *config)
{
	struct rgc_oracle *oracle = open_oracle(SLOTS);

	return (struct pinned){ oracle, open_cache(oracle->backend, config) };
}

void close_pinned(struct pinned pins)
{
	assert_int_equal(regcache_close(pins.cache), 0);
	pins.oracle->free(pins.oracle);
}

const struct regcache_region *must_get(struct regcache *cache, const void *addr, size_t len,
				       uint32_t access)
{
	const struct regcache_region *region;

	assert_int_equal(regcache_get(cache, addr, len, access, &region), 0);
	assert_true(region->addr <= (uintptr_t)addr);
	assert_true(region->addr + region->len >= (uintptr_t)addr + len);
	assert_int_equal(region->access & access, access);
	return region;
}

bool holds_current_pages(struct pinned pins, const struct regcache_region *region, void *buf,
			 size_t len)
{
	static atomic_ulong stamps;
	/* Relaxed, and paired with nothing: ordering here would hide the library's races. */
	uint64_t stamp = atomic_fetch_add_explicit(&stamps, 1, memory_order_relaxed);
	int shown;

	rgc_stamp(buf, len, stamp);
	shown = rgc_shows_stamp(pins.oracle, region, buf, len, stamp);
	assert_in_range(shown, 0, 1);
	return shown;
}

bool transfer(struct pinned pins, void *buf, size_t len)
{
	const struct regcache_region *region = must_get(pins.cache, buf, len, REGCACHE_LOCAL_WRITE);
	bool right = holds_current_pages(pins, region, buf, len);

	regcache_put(pins.cache, region);
	return right;
}

bool is_kept(struct pinned pins, void *buf, size_t len)
{
	uint64_t hits;

	assert_true(transfer(pins, buf, len));
	hits = stats_of(pins.cache).hits;
	assert_true(transfer(pins, buf, len));
	return stats_of(pins.cache).hits > hits;
}

void await_kept(struct pinned pins, void *buf, size_t len)
{
	double start = seconds_now();

	while (!is_kept(pins, buf, len)) {
		assert_true(seconds_now() < start + PATIENCE_SECONDS);
		usleep(200);
	}
	print_message("kept again after %.0f ms\n", (seconds_now() - start) * 1e3);
}

void assert_sees_unmap(struct pinned pins, void *buf, size_t len)
{
	assert_true(is_kept(pins, buf, len));
	replace_pages(buf, len);
	assert_true(transfer(pins, buf, len));
}

char *map_quiet(size_t len)
{
	char *addr = rgc_quiet_address();

	assert_non_null(addr);
	assert_int_equal(rgc_map_at(RGC_VIA_LIBC, addr, len, RGC_MAP_FIXED_NOREPLACE), 0);
	return addr;
}

void replace_pages(void *buf, size_t len)
{
	assert_int_equal(munmap(buf, len), 0);
	assert_int_equal(rgc_map_at(RGC_VIA_ASM, buf, len, RGC_MAP_FIXED_NOREPLACE), 0);
}
