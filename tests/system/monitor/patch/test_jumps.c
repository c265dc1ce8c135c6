/* SPDX-License-Identifier: BSD-2-Clause */
/* A signal handler jumps out of a memory call, or keeps it waiting. */
#include <sched.h>
#include <signal.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "faults.h"
#include "sandbox.h"

#define MORE_THAN_THE_MARKS 1100

static struct pinned pins;
static char *buf;
static _Thread_local sigjmp_buf out;
static atomic_bool stopped, resume;

static void jump_out(int signal)
{
	siglongjmp(out, signal);
}

static void begin(void (*handler)(int signal))
{
	pins = open_pinned(NULL);
	buf = map_quiet(PAGE);
	signal(SIGSYS, handler);
	trap_advice(MADV_FREE);
}

static void *abandon_a_call(void *unused)
{
	if (!sigsetjmp(out, 1)) {
		madvise(buf, PAGE, MADV_FREE);
		fail_msg("the call was not trapped");
	}
	stopped = true;
	return unused;
}

static void assert_recovers(void)
{
	await_kept(pins, buf, PAGE);
	assert_still_watched(pins, buf, PAGE);
	assert_false(stats_of(pins.cache).fallbacks & REGCACHE_FALLBACK_CALL);
}

static void a_threads_own_mark_goes_at_its_next_get(void)
{
	begin(jump_out);
	abandon_a_call(NULL);
	assert_true(is_kept(pins, buf, PAGE));
	assert_recovers();
}

/* A SysV segment takes the page from the userfaultfd with no event, and only a probe can tell. */
static void a_mark_goes_where_a_probe_finds_the_watch_gone(void)
{
	int segment = shmget(IPC_PRIVATE, PAGE, 0600);
	long attached;

	begin(jump_out);
	buf = map_quiet(2 * PAGE);
	abandon_a_call(NULL);
	cycle(pins.cache, buf + PAGE, PAGE, 0);
	attached = rgc_call(RGC_VIA_ASM, SYS_shmat, segment, (long)buf, SHM_REMAP);
	shmctl(segment, IPC_RMID, NULL);
	assert_int_equal(attached, (long)buf);
	assert_int_equal(rgc_map_at(RGC_VIA_ASM, buf, PAGE, MAP_FIXED), 0);
	/* Reading the statistics would lift the mark too. */
	assert_true(transfer(pins, buf, PAGE));
	assert_true(is_cached(pins.cache, buf, PAGE));
	assert_recovers();
}

static void *abandon_and_sleep(void *unused)
{
	abandon_a_call(NULL);
	pause();
	return unused;
}

static void *abandon_and_spin(void *unused)
{
	abandon_a_call(NULL);
	while (!resume)
		;
	return unused;
}

static void after_another_thread(void *(*run)(void *arg))
{
	begin(jump_out);
	pthread_detach(start_thread(run, NULL));
	while (!stopped)
		sched_yield();
	assert_true(stats_of(pins.cache).fallbacks & REGCACHE_FALLBACK_CALL);
	assert_true(is_kept(pins, map_quiet(PAGE), PAGE));
	assert_recovers();
}

static void the_mark_of_a_sleeping_thread_goes(void)
{
	after_another_thread(abandon_and_sleep);
}

static void the_mark_of_a_busy_thread_goes(void)
{
	after_another_thread(abandon_and_spin);
}

static void the_marks_of_many_threads_that_have_exited_go(void)
{
	begin(jump_out);
	for (int i = 0; i < MORE_THAN_THE_MARKS; i++) {
		pthread_join(start_thread(abandon_a_call, NULL), NULL);
		if (i % 100 == 0)
			assert_true(transfer(pins, map_quiet(PAGE), PAGE));
	}
	assert_recovers();
}

/* As a sandbox would, it makes the call itself; but only once the mark has been lifted. */
static void discard_later(int signal)
{
	(void)signal;
	stopped = true;
	while (!resume)
		usleep(1000);
	rgc_advise(RGC_VIA_ASM, buf, PAGE, MADV_DONTNEED);
}

static void *discard(void *unused)
{
	madvise(buf, PAGE, MADV_FREE);
	return unused;
}

static void a_call_that_goes_on_after_its_mark_was_lifted_is_seen(void)
{
	pthread_t thread;

	begin(discard_later);
	thread = start_thread(discard, NULL);
	while (!stopped)
		sched_yield();
	await_kept(pins, buf, PAGE);
	resume = true;
	pthread_join(thread, NULL);
	assert_true(transfer(pins, buf, PAGE));
}

static void ignore_event(void *arg, uint32_t event, uintptr_t addr, size_t len)
{
	(void)arg, (void)event, (void)addr, (void)len;
}

/* A listener is told only before the call, so it must be refused the range until that is over. */
static void a_call_that_a_listener_heard_of_keeps_its_mark(void)
{
	struct regcache_listener *listener;
	struct regcache_monitor *monitor;
	pthread_t thread;

	begin(discard_later);
	monitor = regcache_monitor_of(pins.cache);
	assert_int_equal(regcache_monitor_listen(monitor, REGCACHE_EVENT_UNMAP, ignore_event, NULL,
						 &listener),
			 0);
	thread = start_thread(discard, NULL);
	while (!stopped)
		sched_yield();
	for (int i = 0; i < 20; i++) {
		assert_int_equal(regcache_monitor_watch(monitor, (uintptr_t)buf, PAGE, 0), -EAGAIN);
		usleep(2000);
	}
	resume = true;
	pthread_join(thread, NULL);
	assert_int_equal(regcache_monitor_watch(monitor, (uintptr_t)buf, PAGE, 0), 0);
}

/* The jumps land anywhere in the hooks, which have locks and lists in hand if the memory is
 * watched. */
static void jump_at_random(bool watched, bool listened)
{
	struct regcache_listener *listener = NULL;
	static volatile long jumps;
	char *other = map_quiet(PAGE);

	pins = open_pinned(NULL);
	buf = map_quiet(PAGE);
	if (listened)
		assert_int_equal(regcache_monitor_listen(regcache_monitor_of(pins.cache),
							 REGCACHE_EVENT_UNMAP, ignore_event, NULL,
							 &listener),
				 0);
	signal(SIGALRM, jump_out);
	sigsetjmp(out, 1);
	if (jumps++ < 2 * MORE_THAN_THE_MARKS) {
		if (watched)
			assert_true(transfer(pins, buf, PAGE));
		setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 20 + jumps % 50 },
			  NULL);
		for (;;) {
			madvise(buf, PAGE, MADV_DONTNEED);
			rgc_map_at(RGC_VIA_LIBC, buf, PAGE, MAP_FIXED);
		}
	}
	assert_true(is_kept(pins, other, PAGE));
	assert_recovers();
	if (listener)
		regcache_monitor_unlisten(listener);
	close_pinned(pins);
}

static void many_jumps_in_unwatched_memory_cost_no_hits(void)
{
	jump_at_random(false, false);
}

static void many_jumps_in_watched_memory_leave_no_lock_held(void)
{
	jump_at_random(true, false);
}

static void many_jumps_leave_no_listener_in_use(void)
{
	jump_at_random(false, true);
}

int main(int argc, char **argv)
{
	enum {
		UNDER_CALLS = UNDER_AUTO | UNDER_HOOKS | UNDER_RELOC
	};
	static const struct scenario scenarios[] = {
		SCENARIO(a_threads_own_mark_goes_at_its_next_get, UNDER_CALLS),
		SCENARIO(a_mark_goes_where_a_probe_finds_the_watch_gone, UNDER_STRICT),
		SCENARIO(the_mark_of_a_sleeping_thread_goes, UNDER_CALLS),
		SCENARIO(the_mark_of_a_busy_thread_goes, UNDER_CALLS),
		SCENARIO(the_marks_of_many_threads_that_have_exited_go, UNDER_AUTO | UNDER_HOOKS),
		SCENARIO(a_call_that_goes_on_after_its_mark_was_lifted_is_seen, UNDER_CALLS),
		SCENARIO(a_call_that_a_listener_heard_of_keeps_its_mark, UNDER_CALLS),
		SCENARIO(many_jumps_in_unwatched_memory_cost_no_hits, UNDER_CALLS),
		SCENARIO(many_jumps_in_watched_memory_leave_no_lock_held, UNDER_CALLS),
		SCENARIO(many_jumps_leave_no_listener_in_use, UNDER_CALLS),
	};

	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
