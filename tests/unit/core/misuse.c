/* SPDX-License-Identifier: BSD-2-Clause */
/* A caller's mistakes are named and do no harm. In the build with assertions each one traps. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rig.h"

static void run(struct rig *rig, void (*misuse)(struct rig *rig))
{
	char text[512] = "";
	FILE *output;
	int status;

	if (!RGC_WITH_ASSERTIONS) {
		rig_open(rig);
		misuse(rig);
		return;
	}
	output = tmpfile();
	assert_non_null(output);
	if (!fork()) {
		setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
		signal(SIGILL, SIG_DFL);
		dup2(fileno(output), STDERR_FILENO);
		rig_open(rig);
		misuse(rig);
		_exit(0);
	}
	assert_true(wait(&status) > 0 && WIFSIGNALED(status));
	assert_true(pread(fileno(output), text, sizeof(text) - 1, 0) >= 0);
	fclose(output);
	assert_non_null(strstr(text, "core/misuse.c"));
}

#define MISUSE(name)                                                                               \
	static void do_##name(struct rig *rig);                                                    \
	static void name(void **state)                                                             \
	{                                                                                          \
		run(*state, do_##name);                                                            \
	}                                                                                          \
	static void do_##name(struct rig *rig)

struct handoff {
	struct regcache *cache;
	const struct regcache_region *region;
};

static void *put_handed(void *arg)
{
	const struct handoff *handoff = arg;

	regcache_put(handoff->cache, handoff->region);
	return NULL;
}

static void put_on_another_thread(struct regcache *cache, const struct regcache_region *region)
{
	struct handoff handoff = { cache, region };
	pthread_t thread;

	assert_int_equal(pthread_create(&thread, NULL, put_handed, &handoff), 0);
	pthread_join(thread, NULL);
}

static void assert_a_later_holder_is_safe(struct rig *rig)
{
	const struct regcache_region *region = get(rig->cache, buffer(0), PAGE, 0);

	assert_int_equal(regcache_flush(rig->cache, REGCACHE_FLUSH_IDLE), 0);
	regcache_put(rig->cache, region);
	assert_int_equal(regcache_flush(rig->cache, REGCACHE_FLUSH_IDLE), 1);
}

MISUSE(an_extra_put_spares_a_later_holder)
{
	for (uint64_t round = 1; round <= 2; round++) {
		const struct regcache_region *region = get(rig->cache, buffer(0), PAGE, 0);

		regcache_put(rig->cache, region);
		if (round == 2)
			assert_true(hits(rig, 0));
		regcache_put(rig->cache, region);
		rig_assert_logged(rig, "once too often");
		assert_a_later_holder_is_safe(rig);
		assert_int_equal(stats_of(rig->cache).misuses, round);
	}
}

MISUSE(an_extra_put_of_a_deregistered_region_does_nothing)
{
	const struct regcache_region *region = get(rig->cache, buffer(0), PAGE, 0);

	assert_int_equal(regcache_retire(rig->cache, region), 0);
	regcache_put(rig->cache, region);
	assert_int_equal(stats_of(rig->cache).misuses, 1);
	assert_a_later_holder_is_safe(rig);
}

MISUSE(an_extra_put_on_another_thread_is_told_from_a_rightful_one)
{
	const struct regcache_region *region;

	hits(rig, 0);
	region = get(rig->cache, buffer(0), PAGE, 0);
	put_on_another_thread(rig->cache, region);
	assert_int_equal(stats_of(rig->cache).misuses, 0);
	put_on_another_thread(rig->cache, region);
	assert_int_equal(stats_of(rig->cache).misuses, 1);
	assert_a_later_holder_is_safe(rig);
}

/* This thread's slot still shows the hold, so the put looks like that of any hit. */
MISUSE(an_extra_put_after_another_threads_is_undone)
{
	const struct regcache_region *region;

	hits(rig, 0);
	region = get(rig->cache, buffer(0), PAGE, 0);
	put_on_another_thread(rig->cache, region);
	regcache_put(rig->cache, region);
	assert_false(RGC_WITH_ASSERTIONS);
	assert_int_equal(regcache_flush(rig->cache, REGCACHE_FLUSH_IDLE), 1);
	rig_assert_logged(rig, "too often");
	assert_int_equal(stats_of(rig->cache).misuses, 1);
}

MISUSE(calls_on_the_wrong_cache_leave_the_region_held)
{
	struct regcache_region_part part = { 0 };
	const struct regcache_region *region;
	struct counter counter = { 0 };
	struct regcache_backend backend = counting_backend(&counter);
	struct regcache *other;

	assert_int_equal(regcache_open(&backend, &rig->config, &other), 0);
	region = get(other, buffer(0), PAGE, 0);
	hits(rig, 0);
	regcache_put(rig->cache, region);
	rig_assert_logged(rig, "not this cache's");
	regcache_hold(rig->cache, region);
	assert_int_equal(regcache_retire(rig->cache, region), -EINVAL);
	assert_int_equal(regcache_check(rig->cache, region), -EINVAL);
	regcache_put(rig->cache, &part.region);
	assert_int_equal(stats_of(rig->cache).misuses, 5);
	assert_int_equal(regcache_flush(other, REGCACHE_FLUSH_IDLE), 0);
	assert_true(hits(rig, 0));
	regcache_put(other, region);
	assert_int_equal(regcache_close(other), 0);
}

MISUSE(a_region_that_nobody_holds_cannot_be_held_or_retired)
{
	const struct regcache_region *region = get(rig->cache, buffer(0), PAGE, 0);

	regcache_put(rig->cache, region);
	regcache_hold(rig->cache, region);
	rig_assert_logged(rig, "regcache_hold()");
	assert_int_equal(regcache_retire(rig->cache, region), -EINVAL);
	rig_assert_logged(rig, "regcache_retire()");
	assert_int_equal(stats_of(rig->cache).misuses, 2);
	assert_true(hits(rig, 0));
	assert_a_later_holder_is_safe(rig);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(an_extra_put_spares_a_later_holder),
		RIG_TEST(an_extra_put_of_a_deregistered_region_does_nothing),
		RIG_TEST(an_extra_put_on_another_thread_is_told_from_a_rightful_one),
		RIG_TEST(an_extra_put_after_another_threads_is_undone),
		RIG_TEST(calls_on_the_wrong_cache_leave_the_region_held),
		RIG_TEST(a_region_that_nobody_holds_cannot_be_held_or_retired),
	};

	return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
