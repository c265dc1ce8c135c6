/* SPDX-License-Identifier: BSD-2-Clause */
/* Each kind of assertion stops the process and says where, in a build that has them. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../core/rig.h"
#include "core/evict.h"
#include "core/invalidate.h"
#include "core/stage.h"
#include "monitor/track/watchset.h"

static void assert_traps(struct rig *rig, void (*violate)(struct rig *rig), const char *where)
{
	FILE *output;
	char text[512] = "";
	int status;

	if (!RGC_WITH_ASSERTIONS)
		skip_because("this build has no assertions");
	output = tmpfile();
	assert_non_null(output);
	if (!fork()) {
		setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
		signal(SIGILL, SIG_DFL);
		dup2(fileno(output), STDERR_FILENO);
		alarm(60);
		rig_open(rig);
		violate(rig);
		_exit(0);
	}
	assert_true(wait(&status) > 0);
	assert_true(pread(fileno(output), text, sizeof(text) - 1, 0) >= 0);
	fclose(output);
	if (!strstr(text, where) || !strstr(text, ": assertion failed: "))
		fail_msg("expected an assertion in %s, and got: %s", where, text);
	assert_true(WIFSIGNALED(status));
	assert_true(WTERMSIG(status) == SIGILL || WTERMSIG(status) == SIGTRAP);
}

#define VIOLATION(name, where)                                                                     \
	static void do_##name(struct rig *rig);                                                    \
	static void name##_traps(void **state)                                                     \
	{                                                                                          \
		assert_traps(*state, do_##name, where);                                            \
	}                                                                                          \
	static void do_##name(struct rig *rig)

static struct rgc_entry *held_entry(struct rig *rig)
{
	return rgc_entry_of(get(rig->cache, buffer(0), PAGE, 0));
}

VIOLATION(evicting_without_the_lock, "core/evict.c")
{
	rgc_evict(rig->cache, 1, &(struct rgc_batch){ 0 });
}

static void *lock_cache(void *cache)
{
	rgc_cache_lock(cache);
	return NULL;
}

VIOLATION(evicting_under_another_threads_lock, "core/evict.c")
{
	pthread_t thread;

	pthread_create(&thread, NULL, lock_cache, rig->cache);
	pthread_join(thread, NULL);
	rgc_evict(rig->cache, 1, &(struct rgc_batch){ 0 });
}

VIOLATION(editing_the_watch_set_without_its_lock, "track/watchset.c")
{
	(void)rig;
	rgc_watchset_init(NULL);
	rgc_watchset_reserve(RGC_EVERYTHING);
}

VIOLATION(taking_a_lock_twice, "sync/lock.c")
{
	rgc_cache_lock(rig->cache);
	rgc_cache_lock(rig->cache);
}

VIOLATION(calling_the_backend_under_a_lock, "core/dereg.c")
{
	hits(rig, 0);
	rgc_lock(&rig->cache->setup);
	regcache_flush(rig->cache, REGCACHE_FLUSH_IDLE);
}

VIOLATION(dropping_a_hold_that_nobody_has, "store/holds.h")
{
	struct rgc_entry *entry = held_entry(rig);

	regcache_retire(rig->cache, &entry->region);
	rgc_hold_drop(NULL, entry);
}

VIOLATION(deregistering_a_held_entry, "core/stage.c")
{
	struct rgc_entry *entry = held_entry(rig);

	rgc_cache_lock(rig->cache);
	rgc_entry_queue_dereg(rig->cache, entry, &(struct rgc_batch){ 0 });
}

VIOLATION(publishing_a_live_entry, "core/stage.c")
{
	struct rgc_entry *entry = held_entry(rig);

	rgc_cache_lock(rig->cache);
	rgc_entry_publish(rig->cache, entry, RGC_STAGE_MAIN);
}

VIOLATION(queueing_a_revoked_entry, "store/queue.c")
{
	struct rgc_entry *entry = held_entry(rig);

	regcache_invalidate(rig->cache, 0, 0, SIZE_MAX);
	rgc_cache_lock(rig->cache);
	rgc_queue_join(rgc_queues_of(rig->cache, entry), &rig->cache->pool, entry);
}

static void the_condition_is_evaluated_only_in_a_build_with_assertions(void **state)
{
	int evaluations = 0;

	(void)state;
	RGC_ASSERT(++evaluations);
	assert_int_equal(evaluations, RGC_WITH_ASSERTIONS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(evicting_without_the_lock_traps),
		RIG_TEST(evicting_under_another_threads_lock_traps),
		RIG_TEST(editing_the_watch_set_without_its_lock_traps),
		RIG_TEST(taking_a_lock_twice_traps),
		RIG_TEST(calling_the_backend_under_a_lock_traps),
		RIG_TEST(dropping_a_hold_that_nobody_has_traps),
		RIG_TEST(deregistering_a_held_entry_traps),
		RIG_TEST(publishing_a_live_entry_traps),
		RIG_TEST(queueing_a_revoked_entry_traps),
		cmocka_unit_test(the_condition_is_evaluated_only_in_a_build_with_assertions),
	};

	return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
