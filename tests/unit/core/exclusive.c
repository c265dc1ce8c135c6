/* SPDX-License-Identifier: BSD-2-Clause */
/* Holds that are taken and dropped with no locked instruction. */
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/exclusive.h"
#include "os/syscall.h"
#include "rig.h"
#include "sandbox.h"
#include "scenario.h"

#if RGC_HAVE_RSEQ && __has_include(<sys/rseq.h>)
#include <sys/rseq.h>
#endif

#define MEMBARRIER_QUERY 0
#define MEMBARRIER_EXPEDITED (1 << 3)
#define MEMBARRIER_RESTARTS (1 << 7)

static struct rig *rig;
static _Atomic uint64_t key_in_use;
static atomic_ulong faults;
static atomic_bool done;
static bool has_rseq;

extern const unsigned int libc_rseq_size __asm__("__rseq_size") __attribute__((weak));

static int checked_dereg(void *ctx, struct regcache_region *region)
{
	faults += key_in_use == region->rkey;
	region->rkey = 0;
	return counting_backend(ctx).dereg(ctx, region);
}

static void open_rig(void)
{
	long commands = syscall(SYS_membarrier, MEMBARRIER_QUERY, 0, 0);
	void *state;

	if (!RGC_HAVE_RSEQ || (&libc_rseq_size && !libc_rseq_size) || commands < 0 ||
	    !(commands & MEMBARRIER_EXPEDITED))
		skip_because(
			"this build, processor or kernel has no barrier, or rseq is turned off");
	has_rseq = &libc_rseq_size && commands & MEMBARRIER_RESTARTS;
	assert_int_equal(rig_set_up(&state), 0);
	rig = state;
	rig->config.log = NULL;
	rig->backend.dereg = checked_dereg;
	rig_open(rig);
}

static struct rgc_thread_holds *own_holds(void)
{
	return rgc_own_holds(&rig->cache->holds);
}

/* Returns how many hits came before the one that did it, or 0 if a great many were not enough. */
static uint64_t hit_until_exclusive(void)
{
	hits(rig, 0);
	for (uint64_t count = 0; count < 2 * RGC_EXCLUSIVE_RETRY_HITS; count++) {
		assert_true(hits(rig, 0));
		if (own_holds()->exclusive)
			return count;
	}
	return 0;
}

static void skip_a_rest(void)
{
	rgc_clock_continue(rgc_now_ns() + RGC_RSEQ_REST_NS);
}

static void *flush_in_vain(void *arg)
{
	assert_int_equal(regcache_flush(rig->cache, REGCACHE_FLUSH_IDLE), 0);
	return arg;
}

static void assert_hold_withstands(void *(*flush)(void *arg))
{
	const struct regcache_region *region = get(rig->cache, buffer(0), PAGE, 0);

	pthread_join(start_thread(flush, NULL), NULL);
	regcache_put(rig->cache, region);
	assert_int_equal(rig->counter.deregs, 0);
}

static void another_threads_sweep_ends_exclusive_use_for_a_while(void)
{
	open_rig();
	assert_int_equal(hit_until_exclusive(), RGC_EXCLUSIVE_HITS);
	assert_int_equal(!!own_holds()->permit, has_rseq);
	assert_hold_withstands(flush_in_vain);
	assert_false(own_holds()->exclusive || own_holds()->permit);
	skip_a_rest();
	assert_true(hit_until_exclusive());
	assert_int_equal(regcache_flush(rig->cache, REGCACHE_FLUSH_IDLE), 1);
	assert_true(own_holds()->exclusive);
	rig_close(rig);
}

static uint64_t rest_ends_after;

static void *hit_during_the_rest(void *arg)
{
	/* A machine that stalls may see the rest out. */
	assert_true(!hit_until_exclusive() || rgc_now_ns() >= rest_ends_after);
	return arg;
}

static void each_barrier_gives_all_threads_and_caches_a_rest(void)
{
	struct rig *rigs[3];

	for (size_t i = 0; i < COUNT(rigs); i++) {
		open_rig();
		rigs[i] = rig;
		assert_true(hit_until_exclusive());
	}
	rest_ends_after = rgc_now_ns() + COUNT(rigs) * RGC_RSEQ_REST_NS;
	for (size_t i = 0; i < COUNT(rigs); i++) {
		rig = rigs[i];
		assert_hold_withstands(flush_in_vain);
	}
	for (size_t i = 0; i < COUNT(rigs); i++) {
		rig = rigs[i];
		hit_during_the_rest(NULL);
		pthread_join(start_thread(hit_during_the_rest, NULL), NULL);
		skip_a_rest();
	}
	for (size_t i = 0; i < COUNT(rigs); i++) {
		rig = rigs[i];
		assert_true(hit_until_exclusive());
		rig_close(rig);
	}
}

static void gets_by_key_alone_make_a_thread_exclusive(void)
{
	const struct regcache_region *held, *found;

	open_rig();
	held = get(rig->cache, buffer(0), PAGE, 0);
	for (uint64_t i = 0; i <= RGC_EXCLUSIVE_HITS; i++) {
		assert_int_equal(regcache_get_key(rig->cache, held->rkey, held->iova, 1, 0, &found),
				 0);
		regcache_put(rig->cache, found);
	}
	assert_true(own_holds()->exclusive);
	regcache_put(rig->cache, held);
	assert_int_equal(regcache_get_key(rig->cache, held->rkey, held->iova, 1, 0, &found), 0);
	pthread_join(start_thread(flush_in_vain, NULL), NULL);
	regcache_put(rig->cache, found);
	rig_close(rig);
}

static void *flush_without_barrier(void *arg)
{
	deny_syscall(SYS_membarrier);
	return flush_in_vain(arg);
}

static void a_barrier_that_is_later_denied_ends_exclusive_use_for_good(void)
{
	open_rig();
	assert_true(hit_until_exclusive());
	assert_hold_withstands(flush_without_barrier);
	skip_a_rest();
	assert_false(hit_until_exclusive());
	rig_close(rig);
}

static void with_no_barrier_nobody_becomes_exclusive(void)
{
	open_rig();
	deny_syscall(SYS_membarrier);
	rig_open(rig);
	assert_false(hit_until_exclusive());
	assert_hold_withstands(flush_in_vain);
	rig_close(rig);
}

static void *idle(void *arg)
{
	while (!done)
		pause();
	return arg;
}

static void a_process_that_already_has_threads_becomes_exclusive_too(void)
{
	start_thread(idle, NULL);
	open_rig();
	for (int time = 0; time < 2; time++) {
		assert_true(hit_until_exclusive());
		assert_hold_withstands(flush_in_vain);
		skip_a_rest();
	}
	rig_close(rig);
}

static void a_forked_child_becomes_exclusive_afresh(void)
{
	pid_t child;

	open_rig();
	assert_true(hit_until_exclusive());
	child = fork();
	if (!child)
		_exit(hit_until_exclusive() != RGC_EXCLUSIVE_HITS);
	join_child(child);
}

static void unregister_rseq(void)
{
#ifdef RSEQ_SIG
	char *area = (char *)__builtin_thread_pointer() + __rseq_offset;

	/* The length is whichever libc registered. */
	assert_true(!syscall(SYS_rseq, area, 32, RSEQ_FLAG_UNREGISTER, RSEQ_SIG) ||
		    !syscall(SYS_rseq, area, __rseq_size, RSEQ_FLAG_UNREGISTER, RSEQ_SIG));
#endif
}

static void *hit_after_unregistering(void *arg)
{
	unregister_rseq();
	assert_true(hits(rig, 0));
	assert_null(own_holds());
	return arg;
}

static void a_thread_with_no_rseq_area_is_never_exclusive(void)
{
	open_rig();
	if (!has_rseq)
		skip_because("this libc or kernel has no restartable sequences");
	hits(rig, 0);
	pthread_join(start_thread(hit_after_unregistering, NULL), NULL);
	unregister_rseq();
	assert_false(hit_until_exclusive());
	rig_close(rig);
}

static void invalidate(int signal)
{
	(void)signal;
	regcache_monitor_notify(rig->config.monitor, (uintptr_t)buffer(0), 1);
}

/* Becomes exclusive again at once, so that every sweep has to end it. */
static void *get_and_put(void *arg)
{
	const struct regcache_region *region;

	while (!done) {
		uint64_t key;

		faults += regcache_get(rig->cache, buffer(0), PAGE, 0, &region) != 0;
		key = RGC_READ_ONCE(&region->rkey);
		atomic_store_explicit(&key_in_use, key, memory_order_relaxed);
		if (!key || RGC_READ_ONCE(&region->rkey) != key)
			faults++;
		atomic_store_explicit(&key_in_use, 0, memory_order_release);
		regcache_put(rig->cache, region);
		if (!own_holds()->exclusive) {
			skip_a_rest();
			rgc_exclusive_begin(own_holds());
		}
	}
	return arg;
}

static void race(bool by_signal)
{
	struct sigaction action = { .sa_handler = invalidate };
	pthread_t owner;

	open_rig();
	sigaction(SIGUSR1, &action, NULL);
	owner = start_thread(get_and_put, NULL);
	for (unsigned long round = 0; keep_going(rig->counter.deregs, 200); round++) {
		if (by_signal)
			pthread_kill(owner, SIGUSR1);
		else
			invalidate(0);
		regcache_flush(rig->cache, REGCACHE_FLUSH_DEAD);
		for (volatile unsigned long wait = round % 64 * 64; wait; wait--)
			;
	}
	done = true;
	pthread_join(owner, NULL);
	assert_int_equal(faults, 0);
	rig_close(rig); /* which a lost put would prevent */
}

static void sweeps_on_another_thread_neither_miss_a_hold_nor_lose_a_put(void)
{
	race(false);
}

static void sweeps_in_a_signal_handler_neither_miss_a_hold_nor_lose_a_put(void)
{
	race(true);
}

static void a_build_without_rseq_has_no_exclusive_thread(void)
{
	void *state;

	assert_int_equal(rig_set_up(&state), 0);
	rig = state;
	rig_open(rig);
	assert_false(hit_until_exclusive());
	assert_hold_withstands(flush_in_vain);
	rig_close(rig);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		SCENARIO(another_threads_sweep_ends_exclusive_use_for_a_while, UNDER_DEFAULT),
		SCENARIO(each_barrier_gives_all_threads_and_caches_a_rest, UNDER_DEFAULT),
		SCENARIO(gets_by_key_alone_make_a_thread_exclusive, UNDER_DEFAULT),
		SCENARIO(a_barrier_that_is_later_denied_ends_exclusive_use_for_good, UNDER_DEFAULT),
		SCENARIO(with_no_barrier_nobody_becomes_exclusive, UNDER_DEFAULT),
		SCENARIO(a_process_that_already_has_threads_becomes_exclusive_too, UNDER_DEFAULT),
		SCENARIO(a_forked_child_becomes_exclusive_afresh, UNDER_DEFAULT),
		SCENARIO(a_thread_with_no_rseq_area_is_never_exclusive, UNDER_DEFAULT),
		SCENARIO(sweeps_on_another_thread_neither_miss_a_hold_nor_lose_a_put,
			 UNDER_DEFAULT),
		SCENARIO(sweeps_in_a_signal_handler_neither_miss_a_hold_nor_lose_a_put,
			 UNDER_DEFAULT),
	};
	static const struct scenario without =
		SCENARIO(a_build_without_rseq_has_no_exclusive_thread, UNDER_DEFAULT);

	if (!RGC_WITH_RSEQ)
		return run_scenarios(&without, 1, argc, argv);
	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
