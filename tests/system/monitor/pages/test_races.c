/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The races between a page change and its report. Every transfer is checked through a real pin.
 * For a soak, give each test more time: test_races --seconds 20
 */
#include <errno.h>
#include <linux/userfaultfd.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "pins.h"
#include "sandbox.h"
#include "scenario.h"

#define LEAST_ROUNDS 50
#define FEW_PAGES 4
/* The last page is the one that is transferred, and the others delay its turn to go. */
#define MANY_PAGES 256

/* Two threads take part in each round; the main one starts it, and checks the transfers. */
static struct {
	struct pinned pins;
	enum rgc_route change_via, map_via;
	char *range, *buf;
	size_t len;
	atomic_ulong started, finished;
	atomic_bool over;
	bool afresh;
	unsigned long transfers, stale;
} race;

static void begin(enum rgc_route change_via, enum rgc_route map_via, size_t pages)
{
	race.pins = open_pinned(NULL);
	race.change_via = change_via;
	race.map_via = map_via;
	race.len = pages * page_size();
	race.range = map_quiet(race.len);
	race.buf = race.range + race.len - page_size();
	assert_true(is_kept(race.pins, race.buf, page_size()));
}

static void check_transfer(void)
{
	race.transfers++;
	race.stale += !transfer(race.pins, race.buf, page_size());
}

/* After an unhooked unmap `auto` probes for a while, which would hide a hole in its fast path. */
static void begin_round(void)
{
	if (!race.afresh)
		return;
	close_pinned(race.pins);
	race.pins = open_pinned(NULL);
	check_transfer();
}

static void conclude(void)
{
	print_message("%lu of %lu transfers were stale\n", race.stale, race.transfers);
	assert_int_equal(race.stale, 0);

	/* A cache that gave up keeping would pass for nothing. */
	replace_pages(race.range, race.len);
	assert_true(is_kept(race.pins, race.buf, page_size()));
}

/* Spins, to keep the threads in step; but they may share a core, with the monitor's thread too. */
static void relax(unsigned spins)
{
	if (spins % 64 == 63)
		sched_yield();
}

static bool wait_for(atomic_ulong *counter, unsigned long round)
{
	for (unsigned spins = 0; *counter < round; spins++) {
		if (race.over)
			return false;
		relax(spins);
	}
	return true;
}

/* 1. The unmapping thread resumes as soon as the event is read, before it has been acted on. */

static void get_right_after_an_unhooked_unmap(void)
{
	begin(RGC_VIA_ASM, RGC_VIA_ASM, FEW_PAGES);
	for (unsigned long round = 0; keep_going(round, LEAST_ROUNDS); round++) {
		begin_round();
		assert_int_equal(rgc_map_at(RGC_VIA_ASM, race.range, race.len, MAP_FIXED), 0);
		check_transfer();
	}
	conclude();
}

static void get_right_after_the_first_unhooked_unmap(void)
{
	race.afresh = true;
	get_right_after_an_unhooked_unmap();
}

/* 2. The mapping goes before the event is sent, and another thread maps the address and gets it. */

static void *unmap_each_round(void *unused)
{
	for (unsigned long round = 1; wait_for(&race.started, round); round++) {
		assert_int_equal(rgc_unmap_via(race.change_via, race.range, race.len), 0);
		race.finished = round;
	}
	return unused;
}

static void map_when_free(void)
{
	int err;

	for (unsigned spins = 0;; spins += 16) {
		err = rgc_map_at(race.map_via, race.range, race.len, RGC_MAP_FIXED_NOREPLACE);
		if (err != -EEXIST)
			break;
		relax(spins + 15);
	}
	assert_int_equal(err, 0);
}

static void reuse_address(enum rgc_route unmap_via, enum rgc_route map_via)
{
	pthread_t unmapper;

	begin(unmap_via, map_via, FEW_PAGES);
	unmapper = start_thread(unmap_each_round, NULL);
	for (unsigned long round = 1; keep_going(round, LEAST_ROUNDS); round++) {
		begin_round();
		race.started = round;
		map_when_free();
		check_transfer();
		wait_for(&race.finished, round);
		/* That get may have gone unkept. This one leaves a region for the next round. */
		check_transfer();
	}
	race.over = true;
	pthread_join(unmapper, NULL);
	conclude();
}

static void reuse_after_a_hooked_unmap_by_a_hooked_map(void)
{
	reuse_address(RGC_VIA_LIBC, RGC_VIA_LIBC);
}

static void reuse_after_a_hooked_unmap_by_an_unhooked_map(void)
{
	reuse_address(RGC_VIA_LIBC, RGC_VIA_ASM);
}

static void reuse_after_an_unhooked_unmap_by_a_hooked_map(void)
{
	reuse_address(RGC_VIA_ASM, RGC_VIA_LIBC);
}

static void reuse_after_the_first_unhooked_unmap_by_a_hooked_map(void)
{
	race.afresh = true;
	reuse_address(RGC_VIA_ASM, RGC_VIA_LIBC);
}

static void reuse_after_an_unhooked_unmap_by_an_unhooked_map(void)
{
	reuse_address(RGC_VIA_ASM, RGC_VIA_ASM);
}

/* 3. The change is reported before the pages go, and another thread's miss pins them between. */

/* Its gets overlap the change, so they may see either pages, or none. They must not be kept. */
static void *get_all_the_time(void *unused)
{
	while (!race.over) {
		const struct regcache_region *region;
		int err = regcache_get(race.pins.cache, race.buf, page_size(), REGCACHE_LOCAL_WRITE,
				       &region);

		if (err)
			assert_int_equal(err, -EFAULT);
		else
			regcache_put(race.pins.cache, region);
	}
	return unused;
}

static void change_under_misses(enum rgc_route via, size_t pages, void (*change)(void))
{
	pthread_t getter;

	begin(via, RGC_VIA_ASM, pages);
	getter = start_thread(get_all_the_time, NULL);
	for (unsigned long round = 0; keep_going(round, LEAST_ROUNDS); round++) {
		rgc_stamp(race.range, race.len, round);
		change();
		check_transfer();
		/* An unannounced discard makes the range uncacheable for a while, or until this. */
		assert_int_equal(rgc_map_at(RGC_VIA_LIBC, race.range, race.len, MAP_FIXED), 0);
		check_transfer();
	}
	race.over = true;
	pthread_join(getter, NULL);
	conclude();
}

static void discard(void)
{
	assert_int_equal(rgc_advise(race.change_via, race.range, race.len, MADV_DONTNEED), 0);
}

static void remap(void)
{
	assert_int_equal(rgc_unmap_via(race.change_via, race.range, race.len), 0);
	assert_int_equal(rgc_map_at(race.map_via, race.range, race.len, RGC_MAP_FIXED_NOREPLACE),
			 0);
}

static void miss_during_a_hooked_discard(void)
{
	change_under_misses(RGC_VIA_LIBC, MANY_PAGES, discard);
}

static void miss_during_an_unhooked_discard(void)
{
	change_under_misses(RGC_VIA_ASM, MANY_PAGES, discard);
}

static void miss_during_a_hooked_unmap(void)
{
	change_under_misses(RGC_VIA_LIBC, FEW_PAGES, remap);
}

/* The miss may also take the old mapping's watch for the new one's, and lose the next unmap. */
static void remap_twice(void)
{
	remap();
	check_transfer();
	remap();
}

static void miss_during_an_unhooked_unmap(void)
{
	change_under_misses(RGC_VIA_ASM, FEW_PAGES, remap_twice);
}

/* Two windows inside a miss are too narrow for a stress test, so these stop the miss in them. */

static atomic_bool interfered;

static int pin_and_then_replace(void *ctx, const struct regcache_request *req,
				struct regcache_region *region)
{
	int err = race.pins.oracle->backend.reg(ctx, req, region);

	if (!atomic_exchange(&interfered, true))
		remap();
	return err;
}

static void replace_between_pin_and_publication(enum rgc_route via)
{
	struct regcache_backend backend;

	begin(via, RGC_VIA_ASM, FEW_PAGES);
	close_pinned(race.pins);
	race.pins.oracle = open_oracle(8);
	backend = race.pins.oracle->backend;
	backend.reg = pin_and_then_replace;
	race.pins.cache = open_cache(backend, NULL);
	cycle(race.pins.cache, race.buf, page_size(), REGCACHE_LOCAL_WRITE);
	check_transfer();
	conclude();
}

static void hooked_unmap_while_a_miss_pins(void)
{
	replace_between_pin_and_publication(RGC_VIA_LIBC);
}

static void unhooked_unmap_while_a_miss_pins(void)
{
	replace_between_pin_and_publication(RGC_VIA_ASM);
}

static void unmap_last_page(void)
{
	assert_int_equal(rgc_unmap_via(RGC_VIA_ASM, race.buf, page_size()), 0);
	interfered = true;
}

/* Nothing reports the unmap, and the kernel accepts a registration that ends in a hole. */
static void unhooked_unmap_just_before_the_mapping_is_watched(void)
{
	begin(RGC_VIA_ASM, RGC_VIA_ASM, FEW_PAGES);
	remap();
	before_next_ioctl(UFFDIO_REGISTER, unmap_last_page);
	assert_true(transfer(race.pins, race.range, page_size()));
	assert_true(interfered);
	for (int i = 0; i < 2; i++) {
		assert_int_equal(rgc_map_at(RGC_VIA_ASM, race.buf, page_size(), MAP_FIXED), 0);
		check_transfer();
	}
	conclude();
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		SCENARIO(get_right_after_an_unhooked_unmap, UNDER_EVENTS | UNDER_KDREG2),
		SCENARIO(get_right_after_the_first_unhooked_unmap, UNDER_AUTO),
		SCENARIO(reuse_after_the_first_unhooked_unmap_by_a_hooked_map, UNDER_AUTO),
		SCENARIO(reuse_after_a_hooked_unmap_by_a_hooked_map, UNDER_ALL | UNDER_KDREG2),
		SCENARIO(reuse_after_a_hooked_unmap_by_an_unhooked_map, UNDER_ALL | UNDER_KDREG2),
		SCENARIO(reuse_after_an_unhooked_unmap_by_a_hooked_map,
			 UNDER_EVENTS | UNDER_HOOKS | UNDER_KDREG2),
		SCENARIO(reuse_after_an_unhooked_unmap_by_an_unhooked_map,
			 UNDER_STRICT | UNDER_UFFD),
		SCENARIO(miss_during_a_hooked_discard, UNDER_ALL | UNDER_KDREG2),
		SCENARIO(miss_during_an_unhooked_discard, UNDER_EVENTS),
		SCENARIO(miss_during_a_hooked_unmap, UNDER_ALL | UNDER_KDREG2),
		SCENARIO(miss_during_an_unhooked_unmap, UNDER_EVENTS),
		SCENARIO(hooked_unmap_while_a_miss_pins, UNDER_ALL | UNDER_KDREG2),
		SCENARIO(unhooked_unmap_while_a_miss_pins, UNDER_EVENTS | UNDER_KDREG2),
		SCENARIO(unhooked_unmap_just_before_the_mapping_is_watched, UNDER_EVENTS),
	};

	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
