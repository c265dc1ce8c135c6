/* SPDX-License-Identifier: BSD-2-Clause */
/* A region has every right that was asked for, and a retired key has none. */
#include "faults.h"

#define ALL_RIGHTS 15u
#define REMOTE_RIGHTS (ALL_RIGHTS & ~(uint32_t)REGCACHE_LOCAL_WRITE)
#define WRITE (REGCACHE_LOCAL_WRITE | REGCACHE_REMOTE_WRITE)

static struct device device;

/* Returns the rights that the device was given. */
static uint32_t cycle_for(struct regcache *cache, const void *addr, size_t len, uint32_t access)
{
	const struct regcache_region *region = must_get(cache, addr, len, access);
	uint32_t granted = device_rights(region);

	assert_int_equal(granted & access, access);
	regcache_put(cache, region);
	return granted;
}

static void alternate_every_pair(uint32_t flags)
{
	struct regcache *cache = open_cache(device_backend(&device), CONFIG(.flags = flags));
	char *buf = map_quiet(PAGE);

	for (uint32_t pair = 0; pair <= (ALL_RIGHTS << 4 | ALL_RIGHTS); pair++) {
		size_t regs = device.regs;

		for (int i = 0; i < 8; i++) {
			uint32_t asked = i % 2 ? pair >> 4 : pair & ALL_RIGHTS;
			uint32_t granted = cycle_for(cache, buf, PAGE, asked);

			if (flags & REGCACHE_EXACT_ACCESS)
				assert_int_equal(granted & REMOTE_RIGHTS, asked & REMOTE_RIGHTS);
		}
		assert_in_range(device.regs - regs, 1, 2);
		regcache_flush(cache, REGCACHE_FLUSH_IDLE);
	}
}

static void alternating_rights_are_granted_and_settle_into_hits(void)
{
	alternate_every_pair(0);
	alternate_every_pair(REGCACHE_MERGE);
}

static void alternating_exact_rights_never_exceed_the_request(void)
{
	alternate_every_pair(REGCACHE_EXACT_ACCESS);
	alternate_every_pair(REGCACHE_EXACT_ACCESS | REGCACHE_MERGE);
}

static void an_upgrade_leaves_the_holder_its_region(void)
{
	struct regcache *cache = open_cache(device_backend(&device), NULL);
	char *buf = map_quiet(PAGE);
	const struct regcache_region *held = must_get(cache, buf, PAGE, 0);
	struct regcache_region before = *held;

	cycle_for(cache, buf, PAGE, WRITE);
	regcache_flush(cache, REGCACHE_FLUSH_IDLE);
	assert_true(device_is_registered(held));
	assert_int_equal(held->access, before.access);
	assert_int_equal(held->rkey, before.rkey);
}

static struct regcache *open_touching(const struct regcache_config *config)
{
	if (!linux_is_at_least(5, 14))
		skip_because("MADV_POPULATE_WRITE needs Linux 5.14");
	device.touches = true;
	return open_cache(device_backend(&device), config);
}

/* Not kept where a pin for reading can be left behind by a later write. */
static void a_constant_can_be_sent_and_is_kept(void)
{
	static const char constant[] = "in the program's read-only data";
	struct regcache *cache = open_touching(NULL);
	const struct regcache_region *region;

	cycle_for(cache, constant, sizeof(constant), REGCACHE_REMOTE_READ);
	assert_int_equal(regcache_get(cache, constant, sizeof(constant), WRITE, &region), -EFAULT);
	cycle_for(cache, constant, sizeof(constant), 0);
	if (under(UNDER_AUTO | UNDER_HOOKS) || linux_is_at_least(6, 17))
		assert_int_equal(device.regs, kernel_has_quirk(REGCACHE_QUIRK_READ_ONLY) ? 2 : 1);
}

static void memory_that_became_read_only_can_be_sent(void)
{
	struct regcache *cache = open_touching(NULL);
	char *buf = map_quiet(PAGE);

	cycle_for(cache, buf, PAGE, REGCACHE_LOCAL_WRITE);
	assert_int_equal(mprotect(buf, PAGE, PROT_READ), 0);
	cycle_for(cache, buf, PAGE, REGCACHE_REMOTE_READ);
	cycle_for(cache, buf, PAGE, REGCACHE_REMOTE_READ);
	assert_int_equal(device.regs, 2);
}

/* Two writable pages, two read-only ones, and nothing on either side. */
static void widening_never_makes_a_request_fail(void)
{
	char *buf = map_quiet(4 * PAGE);

	assert_int_equal(mprotect(buf + 2 * PAGE, 2 * PAGE, PROT_READ), 0);
	for (unsigned i = 0; i < 4; i++) {
		struct regcache *cache = open_touching(CONFIG(.flags = i & 1 ? REGCACHE_MERGE : 0,
							      .align = i & 2 ? 16 * PAGE : 0));

		for (int repeat = 0; repeat < 2; repeat++) {
			cycle_for(cache, buf, 2 * PAGE, WRITE);
			cycle_for(cache, buf + PAGE, 2 * PAGE, REGCACHE_REMOTE_READ);
			cycle_for(cache, buf + PAGE, PAGE, WRITE | REGCACHE_REMOTE_ATOMIC);
			cycle_for(cache, buf + 3 * PAGE + 1, 1, 0);
			cycle_for(cache, buf, 4 * PAGE, 0);
		}
		assert_int_equal(regcache_close(cache), 0);
	}
}

static void assert_key_works(struct pinned pins, const struct regcache_region *key, bool works)
{
	const struct regcache_region *region;
	uint64_t word;

	assert_int_equal(pins.oracle->peek(pins.oracle, key, key->addr, &word),
			 works ? 0 : -EFAULT);
	if (!works)
		assert_int_equal(regcache_get_key(pins.cache, key->rkey, key->iova, 1, 0, &region),
				 -ENOENT);
}

static void a_retired_key_no_longer_works(void)
{
	struct pinned pins = open_pinned(NULL);
	char *buf = map_quiet(PAGE);
	const struct regcache_region *region = must_get(pins.cache, buf, PAGE, WRITE);
	struct regcache_region key = *region;

	assert_key_works(pins, &key, true);
	assert_int_equal(regcache_retire(pins.cache, region), 0);
	assert_key_works(pins, &key, false);
	assert_true(is_kept(pins, buf, PAGE));
}

/* The thread may resume before the event of its unmap has reached the cache. */
static void a_key_in_steady_use_ends_as_soon_as_a_raw_unmap_returns(void)
{
	struct device device = { 0 };
	struct regcache *cache = open_cache(device_backend(&device), NULL);

	for (int round = 0; round < 200; round++) {
		char *buf = map_quiet(PAGE);
		const struct regcache_region *region = must_get(cache, buf, PAGE, 0);

		assert_true(key_is_valid(cache, region) && key_is_valid(cache, region));
		assert_int_equal(rgc_unmap_via(RGC_VIA_ASM, buf, PAGE), 0);
		assert_false(key_is_valid(cache, region));
		regcache_put(cache, region);
	}
}

static void a_key_retired_while_others_hold_it_dies_at_their_put(void)
{
	struct pinned pins = open_pinned(NULL);
	char *buf = map_quiet(PAGE);
	const struct regcache_region *region = must_get(pins.cache, buf, PAGE, WRITE);
	struct regcache_region key = *region;

	assert_ptr_equal(must_get(pins.cache, buf, PAGE, WRITE), region);
	assert_int_equal(regcache_retire(pins.cache, region), -EINPROGRESS);
	assert_false(is_cached(pins.cache, buf, PAGE));
	assert_key_works(pins, &key, true);
	regcache_put(pins.cache, region);
	assert_key_works(pins, &key, false);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		SCENARIO(alternating_rights_are_granted_and_settle_into_hits, UNDER_AUTO),
		SCENARIO(alternating_exact_rights_never_exceed_the_request, UNDER_AUTO),
		SCENARIO(an_upgrade_leaves_the_holder_its_region, UNDER_AUTO),
		SCENARIO(a_constant_can_be_sent_and_is_kept, UNDER_ALL),
		SCENARIO(memory_that_became_read_only_can_be_sent, UNDER_AUTO),
		SCENARIO(widening_never_makes_a_request_fail, UNDER_ALL),
		SCENARIO(a_retired_key_no_longer_works, UNDER_AUTO),
		SCENARIO(a_key_in_steady_use_ends_as_soon_as_a_raw_unmap_returns, UNDER_EVENTS),
		SCENARIO(a_key_retired_while_others_hold_it_dies_at_their_put, UNDER_AUTO),
	};

	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
