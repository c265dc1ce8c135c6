/* SPDX-License-Identifier: BSD-2-Clause */
/* Signal handlers that change pages, sleep, or jump out of a memory call. */
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "operations.h"

#define LONGEST_DELAY_NS 100000
#define LONGEST_JUMP_DELAY_NS 30000
#define JUMP_TRIES 4
#define INTERRUPTED_GETS 4
/* A stall must end by itself, since the threads that it waits for may be waiting for it. */
#define STALL_NAPS 100

enum action {
	DISCARD,
	REPLACE,
	NAP,
	STALL,
	JUMP
};

/* What a thread shares with its handler. */
static _Thread_local struct {
	struct worker *worker;
	timer_t timer;
	sigjmp_buf out;
	atomic_ulong *volatile progress;
	volatile unsigned long amount;
	volatile sig_atomic_t action, route, may_jump, handled, error;
} self;

static void nap(long ns)
{
	nanosleep(&(struct timespec){ .tv_nsec = ns }, NULL);
}

static int change_page(enum action action, enum rgc_route route, char *page)
{
	int err;

	if (action == DISCARD)
		return rgc_advise(route, page, soak.page, MADV_DONTNEED);
	err = rgc_unmap_via(route, page, soak.page);
	return err ? err : rgc_map_at(route, page, soak.page, RGC_MAP_FIXED_NOREPLACE);
}

static void stall(void)
{
	unsigned long until = *self.progress + self.amount;

	for (unsigned i = 0; i < STALL_NAPS && *self.progress < until; i++)
		nap(1000000);
}

static void on_signal(int signo)
{
	int saved = errno, err = 0;

	(void)signo;
	self.handled++;
	if (self.action == JUMP && self.may_jump)
		siglongjmp(self.out, 1);
	if (self.action == NAP)
		nap(200000);
	else if (self.action == STALL)
		stall();
	else if (self.action != JUMP)
		err = change_page(self.action, self.route, handler_page(self.worker));
	if (err)
		self.error = err;
	errno = saved;
}

void start_signals(struct worker *w)
{
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART };
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGUSR1 };

#ifdef sigev_notify_thread_id
	event.sigev_notify_thread_id = (pid_t)syscall(SYS_gettid);
#else
	event._sigev_un._tid = (pid_t)syscall(SYS_gettid);
#endif
	self.worker = w;
	assert_int_equal(sigaction(SIGUSR1, &action, NULL), 0);
	assert_int_equal(timer_create(CLOCK_MONOTONIC, &event, &self.timer), 0);
}

static void set_timer(long ns)
{
	assert_int_equal(
		timer_settime(self.timer, 0, &(struct itimerspec){ .it_value.tv_nsec = ns }, NULL),
		0);
}

void stop_timer(struct worker *w)
{
	set_timer(0);
	if (self.error)
		fail_check(w, CHECK_RESULTS, "a call in a signal handler gave \"%s\"",
			   strerror(-self.error));
	w->at->tallies[SIGNALS] += (unsigned long)self.handled;
	self.handled = 0;
}

static void start_timer(struct worker *w, enum action action, unsigned longest_ns)
{
	stop_timer(w);
	self.action = action;
	set_timer(1 + below(&w->timing, longest_ns));
}

/* The signal comes in one of the next steps, whatever that is doing. */
void op_signal(struct worker *w)
{
	self.route = any_route(w);
	start_timer(w, draw(w, NAP + 1), LONGEST_DELAY_NS);
}

/* A handler changes the very page that is being got. Only a get that it spared can be judged. */
void op_interrupted(struct worker *w)
{
	char *page = handler_page(w);

	op_signal(w);
	for (unsigned i = 0; soak.side == CACHED && i < INTERRUPTED_GETS; i++) {
		sig_atomic_t handled = self.handled;
		const struct regcache_region *region =
			get_buffer(w, page, soak.page, REGCACHE_LOCAL_WRITE);

		if (!shows_buffer(w, region, page, soak.page) && self.handled == handled)
			fail_check(w, CHECK_PINS, "the page that a handler changed is stale");
		/* So that the next get is a miss, which has more to interrupt. */
		if (i % 2)
			regcache_retire(soak.pins.cache, region);
		else
			regcache_put(soak.pins.cache, region);
	}
}

/* Returns 0 after a jump too, when nobody knows whether the call was made. */
static long call_or_jump(struct worker *w, enum rgc_route route, long nr, char *page)
{
	long ret;

	if (sigsetjmp(self.out, 1)) {
		self.may_jump = false;
		w->at->tallies[JUMPS]++;
		return 0;
	}
	start_timer(w, JUMP, LONGEST_JUMP_DELAY_NS);
	self.may_jump = true;
	ret = rgc_call(route, nr, (long)page, (long)soak.page, MADV_DONTNEED);
	self.may_jump = false;
	return ret;
}

static void change_or_jump(struct worker *w, bool unmaps, char *page)
{
	enum rgc_route route = any_route(w), map_route = any_route(w);

	record(w, call_or_jump(w, route, unmaps ? SYS_munmap : SYS_madvise, page),
	       "%s %s(%s, 1), or a jump", route_name(route), unmaps ? "munmap" : "discard",
	       name_of(page).text);
	note_change(w, page, soak.page, MAYBE_CHANGED);
	if (!is_mapped(page))
		assert_int_equal(rgc_map_at(map_route, page, soak.page, RGC_MAP_FIXED_NOREPLACE),
				 0);
}

/* Among the other threads' pages, where no result depends on how the VMAs lie. */
static void jump_in_watched_memory(struct worker *w, bool unmaps)
{
	struct range range = pick_writable(w, &w->zones[unmaps ? ZONE_SHARED : ZONE_POOL]);

	for (unsigned i = 0; range.count && i < JUMP_TRIES; i++) {
		send_buffer(w, start_of(range), soak.page);
		change_or_jump(w, unmaps, start_of(range));
	}
	if (range.count)
		send_buffer(w, start_of(range), soak.page);
}

/* A hook does not block signals for such a call, so the jump leaves its mark behind. */
static void jump_in_unwatched_memory(struct worker *w, bool unmaps)
{
	char *page = lone_page(w);

	assert_int_equal(change_page(REPLACE, RGC_VIA_LIBC, page), 0);
	for (unsigned i = 0; i < JUMP_TRIES; i++)
		change_or_jump(w, unmaps, page);
	send_buffer(w, page, soak.page);
}

void op_jump(struct worker *w)
{
	bool unmaps = one_in(w, 3);

	if (one_in(w, 2))
		jump_in_watched_memory(w, unmaps);
	else
		jump_in_unwatched_memory(w, unmaps);
}

void stall_in_cache(struct worker *w, atomic_ulong *progress, unsigned long amount)
{
	const struct regcache_region *anchor = w->anchors[IN_POOL].region, *found;

	self.progress = progress;
	self.amount = amount;
	start_timer(w, STALL, LONGEST_DELAY_NS);
	/* An access that is out of bounds spends much of its time under the cache's lock. */
	while (!self.handled)
		if (!regcache_get_key(soak.pins.cache, anchor->rkey, anchor->iova, SIZE_MAX, 0,
				      &found))
			regcache_put(soak.pins.cache, found);
}
