/* SPDX-License-Identifier: BSD-2-Clause */
/* REGCACHE_BACKEND_PARALLEL. Calls show that they overlap by waiting for each other. */
#include <linux/mempolicy.h>
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>

#include "pieces.h"
#include "sandbox.h"

#define MAX_WORKERS 16
#define PIECE (2 * PAGE)
#define PATIENCE_SECONDS 30
#define SLOW_US 500
#define PARALLEL REGCACHE_BACKEND_PARALLEL
#define SAME_KEY ((struct regcache_pair_config){ .flags = REGCACHE_PAIR_SAME_KEY })
#define PLAIN_PAIR ((struct regcache_pair_config){ 0 })

/* The first `quorum` calls wait until all of them are there. */
static struct meeting {
	atomic_uint quorum, arrived;
} meeting;

static struct rail {
	struct regcache_backend inner; /* if it has one */
	bool stays_home;	       /* it may be called only on the test's thread */
	bool is_quick;		       /* it neither sleeps nor meets others */
	int reg_error, dereg_error;
	uintptr_t fails_at; /* 0: everywhere */
	atomic_int live;
	void (*on_reg)(struct rail *rail, const struct regcache_region *region);
	void (*on_dereg)(struct rail *rail, const struct regcache_region *region);
} rails[REGCACHE_PAIR_MAX_MEMBERS];

static atomic_uint starts, inside, most_inside, keys;
static _Thread_local bool is_home;
static struct regcache *cache;
static char *pool;

int real_create(pthread_t *, const pthread_attr_t *, void *(*)(void *),
		void *) __asm__("__real_pthread_create");
int count_create(pthread_t *, const pthread_attr_t *, void *(*)(void *),
		 void *) __asm__("__wrap_pthread_create");

int count_create(pthread_t *thread, const pthread_attr_t *attr, void *(*run)(void *), void *arg)
{
	int err = real_create(thread, attr, run, arg);

	starts += !err;
	return err;
}

static void await_count(const atomic_uint *count, unsigned least)
{
	for (double start = seconds_now(); *count < least; usleep(100))
		assert_true(seconds_now() < start + PATIENCE_SECONDS);
}

/* The last meeting must have taken place. */
static void expect_meeting(unsigned quorum)
{
	assert_true(meeting.arrived >= meeting.quorum);
	meeting.arrived = 0;
	meeting.quorum = quorum;
}

static void work(const struct rail *rail)
{
	unsigned now, most;

	assert_true(is_home || !rail->stays_home);
	if (rail->is_quick)
		return;
	now = ++inside;
	for (most = most_inside; most < now;)
		atomic_compare_exchange_weak(&most_inside, &most, now);
	meeting.arrived++;
	await_count(&meeting.arrived, meeting.quorum);
	usleep(SLOW_US);
	inside--;
}

static int rail_reg(void *ctx, const struct regcache_request *req, struct regcache_region *region)
{
	struct rail *rail = ctx;
	int err = 0;

	work(rail);
	if (rail->on_reg)
		rail->on_reg(rail, region);
	if (rail->reg_error && (!rail->fails_at || rail->fails_at == req->addr))
		return rail->reg_error;
	if (rail->inner.reg)
		err = rail->inner.reg(rail->inner.ctx, req, region);
	else if (!(req->flags & REGCACHE_PAIR_KEY_GIVEN))
		region->rkey = ++keys;
	rail->live += !err;
	return err;
}

static int rail_dereg(void *ctx, struct regcache_region *region)
{
	struct rail *rail = ctx;

	work(rail);
	if (rail->on_dereg)
		rail->on_dereg(rail, region);
	assert_true(rail->live-- > 0);
	return rail->inner.dereg ? rail->inner.dereg(rail->inner.ctx, region) : rail->dereg_error;
}

static struct regcache_backend backend_of(struct rail *rail)
{
	return (struct regcache_backend){
		.size = sizeof(struct regcache_backend),
		.ctx = rail,
		.reg = rail_reg,
		.dereg = rail_dereg,
		.data_size = rail->inner.data_size,
		.max_len = PIECE,
		.flags = REGCACHE_BACKEND_FOLLOWS_WRITES | (rail->stays_home ? 0 : PARALLEL),
	};
}

static struct regcache_backend pair_rails(size_t first, size_t count,
					  struct regcache_pair_config config)
{
	struct regcache_backend members[REGCACHE_PAIR_MAX_MEMBERS];

	for (size_t i = 0; i < count; i++)
		members[i] = backend_of(&rails[first + i]);
	return pair_of(members, count, config);
}

static void open_with(struct regcache_backend backend, const struct regcache_config *config)
{
	is_home = true;
	pool = map_quiet(MOST_PIECES * PIECE);
	cache = open_cache(backend, config);
	starts = 0;
}

static void open_on(struct regcache_backend backend)
{
	open_with(backend, NULL);
}

static void cycle_pool(size_t pieces)
{
	assert_int_equal(cycle_pieces(cache, REQUEST(pool, pieces * PIECE), PAGE), pieces);
}

static int flush(void)
{
	return regcache_flush(cache, REGCACHE_FLUSH_IDLE);
}

static void assert_nothing_is_registered(void)
{
	expect_meeting(0);
	for (size_t i = 0; i < COUNT(rails); i++)
		assert_int_equal(rails[i].live, 0);
}

/* One that has been joined is listed a moment longer. A sanitizer starts one of its own. */
static void await_threads(long count)
{
	for (double start = seconds_now(); process_status("Threads") > count + sanitized;
	     usleep(100))
		assert_true(seconds_now() < start + PATIENCE_SECONDS);
}

static void eight_members_pin_and_unpin_side_by_side(void)
{
	const struct regcache_region *region;
	struct rgc_oracle *rings[8];
	long threads;

	for (size_t i = 0; i < COUNT(rings); i++) {
		rings[i] = open_oracle(4);
		rails[i].inner = rings[i]->backend;
	}
	open_on(pair_rails(0, 8, PLAIN_PAIR));
	threads = process_status("Threads");
	for (int round = 0; round < 2; round++) {
		expect_meeting(8);
		region = must_get(cache, pool, PIECE, 0);
		assert_int_equal(starts, 7 + 14 * round);
		await_threads(threads);
		for (unsigned i = 0; i < COUNT(rings); i++)
			assert_true(holds_current_pages((struct pinned){ rings[i], cache },
							regcache_pair_member(region, i), pool,
							PIECE));
		regcache_put(cache, region);
		replace_pages(pool, PIECE);
		expect_meeting(8);
		assert_int_equal(flush(), 1);
		await_threads(threads);
	}
	assert_nothing_is_registered();
}

static void pieces_come_and_go_side_by_side(void)
{
	struct got got;

	open_on(backend_of(rails));
	expect_meeting(6);
	cycle_pool(6);
	cycle_pool(6);
	assert_int_equal(starts, 5);
	/* Only those that miss need a thread. */
	expect_meeting(2);
	cycle_pool(8);
	assert_int_equal(starts, 6);
	expect_meeting(8);
	assert_int_equal(flush(), 8);

	expect_meeting(6);
	cycle_pool(6);
	expect_meeting(6);
	replace_pages(pool, 6 * PIECE);
	assert_int_equal(regcache_flush(cache, REGCACHE_FLUSH_DEAD), 6);

	expect_meeting(6);
	cycle_pool(6);
	expect_meeting(6);
	assert_int_equal(regcache_close(cache), 0);

	expect_meeting(6);
	open_on(backend_of(rails));
	got = must_get_pieces(cache, REQUEST(pool, 6 * PIECE), PAGE);
	expect_meeting(6);
	assert_int_equal(regcache_destroy(cache), got.count);
	assert_nothing_is_registered();
}

static void the_reaper_and_a_fork_deregister_side_by_side(void)
{
	struct regcache_backend backend = backend_of(rails);
	pid_t child;

	backend.flags |= REGCACHE_BACKEND_ANY_THREAD | REGCACHE_BACKEND_FLUSH_ON_FORK;
	open_on(backend);
	cycle_pool(6);
	expect_meeting(6);
	regcache_invalidate(cache, 0, (uintptr_t)pool, 6 * PIECE);
	await_count(&meeting.arrived, 6);
	flush();
	assert_nothing_is_registered();

	cycle_pool(6);
	expect_meeting(6);
	child = fork();
	if (!child)
		_exit(rails->live);
	join_child(child);
	assert_nothing_is_registered();
}

static void without_the_flag_every_call_is_on_the_callers_thread(void)
{
	for (size_t i = 0; i < 3; i++)
		rails[i].stays_home = true;
	open_on(pair_rails(0, 3, PLAIN_PAIR));
	cycle_pool(4);
	assert_int_equal(flush(), 4);
	assert_int_equal(starts, 0);
	assert_int_equal(most_inside, 1);
}

static void members_without_the_flag_stay_while_the_others_go(void)
{
	rails[1].stays_home = rails[3].stays_home = true;
	open_on(pair_rails(0, 5, PLAIN_PAIR));
	expect_meeting(4);
	cycle_pool(3);
	expect_meeting(4);
	assert_int_equal(flush(), 3);
	assert_in_range(most_inside, 4, 4);
	assert_nothing_is_registered();
}

static void a_pair_has_the_new_flags_only_if_all_members_do(void)
{
	const uint32_t both = PARALLEL | REGCACHE_BACKEND_ON_DEMAND;
	const uint32_t others[] = { 0, PARALLEL, REGCACHE_BACKEND_ON_DEMAND, both };

	for (size_t i = 0; i < 2 * COUNT(others); i++) {
		struct regcache_backend members[] = { backend_of(rails), backend_of(rails + 1) },
					pair;

		members[i % 2].flags = both;
		members[1 - i % 2].flags = others[i / 2];
		pair = pair_of(members, 2, PLAIN_PAIR);
		assert_int_equal(pair.flags, others[i / 2]);
		pair.close(pair.ctx);
	}
}

/* It is slow, but meets nobody. */
static void check_key_giver(struct rail *rail, const struct regcache_region *region)
{
	(void)region;
	usleep(SLOW_US);
	assert_int_equal(inside, 0);
	for (size_t i = 1; i < 4; i++)
		assert_int_equal(rail[i].live, 0);
}

static void the_member_that_gives_the_key_comes_first_and_goes_last(void)
{
	const struct regcache_region *region;

	rails[0] = (struct rail){ .is_quick = true,
				  .on_reg = check_key_giver,
				  .on_dereg = check_key_giver };
	open_on(pair_rails(0, 4, SAME_KEY));
	expect_meeting(3);
	region = must_get(cache, pool, PAGE, 0);
	for (unsigned i = 0; i < 4; i++)
		assert_int_equal(regcache_pair_member(region, i)->rkey, 1);
	expect_meeting(3);
	assert_int_equal(regcache_retire(cache, region), 0);
	assert_nothing_is_registered();
}

static void a_members_failure_undoes_the_others(void)
{
	const struct regcache_region *region;

	open_on(pair_rails(0, 8, PLAIN_PAIR));
	rails[3].reg_error = -EIO;
	rails[6].reg_error = -EPERM;
	expect_meeting(8);
	assert_int_equal(regcache_get(cache, pool, PAGE, 0, &region), -EIO);
	assert_nothing_is_registered();

	rails[3].reg_error = rails[6].reg_error = 0;
	rails[2].dereg_error = -EIO;
	rails[5].dereg_error = -EBUSY;
	region = must_get(cache, pool, PAGE, 0);
	expect_meeting(8);
	assert_int_equal(regcache_retire(cache, region), -EBUSY);
	assert_nothing_is_registered();
}

static void a_pieces_failure_undoes_the_others(void)
{
	long threads;

	open_on(pair_rails(0, 2, PLAIN_PAIR));
	threads = process_status("Threads");
	rails[1].reg_error = -EIO;
	for (size_t bad = 0; bad < 40; bad += 13) {
		rails[1].fails_at = (uintptr_t)pool + bad * PIECE;
		assert_int_equal(fail_to_get_pieces(cache, REQUEST(pool, 40 * PIECE), PAGE), -EIO);
		assert_nothing_is_registered();
	}
	await_threads(threads);
	assert_int_equal(regcache_close(cache), 0);
}

static void take_time(const struct regcache_region *region)
{
	(void)region;
	usleep(SLOW_US);
}

static void pieces_that_just_fit_make_room_side_by_side(void)
{
	const size_t fit = 20;

	for (size_t members = 1; members <= 2; members++) {
		struct device device = { .capacity = fit * members,
					 .when_full = -ENOMEM,
					 .on_reg = take_time,
					 .on_dereg = take_time };
		struct regcache_backend backends[2] = { device_backend(&device) };

		backends[0].max_len = PIECE;
		backends[0].flags = PARALLEL;
		backends[1] = backends[0];
		open_on(pair_of(backends, members, PLAIN_PAIR));
		for (size_t i = 0; i < 4; i++) {
			struct regcache_request *req =
				REQUEST(pool + (i + 1) * fit * PIECE, (fit + 1) * PIECE);

			cycle_pool(fit);
			assert_int_equal(fail_to_get_pieces(cache, req, PAGE), -ENOMEM);
			assert_int_equal(device.live, stats_of(cache).regions * members);
			/* Like requests have just failed, so each gets only a modest effort. */
			cycle_pool(fit);
			req->len -= PIECE;
			assert_int_equal(cycle_pieces(cache, req, PAGE), fit);
		}
		assert_int_equal(regcache_close(cache), 0);
	}
}

static void *cycle_other_half(void *unused)
{
	cycle_pieces(cache, REQUEST(pool + 24 * PIECE, 24 * PIECE), PAGE);
	return unused;
}

/* Gives workers beyond the bound the time to come. */
static void linger(struct rail *rail, const struct regcache_region *region)
{
	static atomic_uint here, calls;

	(void)rail;
	(void)region;
	assert_in_range(++here, 1, MAX_WORKERS + 2);
	usleep(++calls <= 2 * MAX_WORKERS ? 20000 : 0);
	here--;
}

static void the_bound_holds_for_nested_work_on_two_threads(void)
{
	struct regcache_backend halves[2];
	pthread_t other;

	for (size_t i = 0; i < 4; i++)
		rails[i].on_reg = linger;
	halves[0] = pair_rails(0, 2, PLAIN_PAIR);
	halves[1] = pair_rails(2, 2, PLAIN_PAIR);
	open_on(pair_of(halves, 2, PLAIN_PAIR));
	expect_meeting(MAX_WORKERS + 2);
	other = start_thread(cycle_other_half, NULL);
	cycle_pool(24);
	pthread_join(other, NULL);
	expect_meeting(MAX_WORKERS + 1);
	most_inside = 0;
	assert_int_equal(flush(), 48);
	assert_int_equal(most_inside, MAX_WORKERS + 1);
	assert_nothing_is_registered();
}

/* A call that loses its processor counts as slow, so a few threads may start. */
static void quick_calls_get_no_threads_until_they_turn_slow(void)
{
	const unsigned rounds = 300;

	for (size_t members = 1; members <= 4; members += 3) {
		for (size_t i = 0; i < members; i++)
			rails[i].is_quick = true;
		assert_int_equal(setenv("REGCACHE_MONITOR", "manual", 1), 0);
		open_on(members > 1 ? pair_rails(0, members, PLAIN_PAIR) : backend_of(rails));
		for (unsigned i = 0; i < rounds; i++) {
			cycle_pool(4);
			assert_int_equal(flush(), 4);
		}
		print_message("%u threads in %u rounds\n", starts, rounds);
		assert_in_range(starts, 1, rounds);

		for (size_t i = 0; i < members; i++)
			rails[i].is_quick = false;
		starts = 0;
		cycle_pool(members > 1 ? 1 : 4);
		assert_true(starts >= 1);
		starts = 0;
		flush();
		assert_true(starts >= 1);
		assert_int_equal(regcache_close(cache), 0);
	}
}

static void a_miss_that_evicts_one_region_starts_no_thread(void)
{
	open_with(backend_of(rails), CONFIG(.max_regions = 2));
	for (size_t i = 0; i < 10; i++)
		cycle(cache, pool + i * PIECE, PAGE, 0);
	assert_int_equal(stats_of(cache).evictions, 8);
	assert_int_equal(starts, 0);
}

static void assert_works_alone(void)
{
	starts = most_inside = 0;
	cycle_pool(3);
	flush();
	assert_int_equal(starts, 0);
	assert_int_equal(most_inside, 1);
	assert_nothing_is_registered();
}

static void assert_has_every_worker(void)
{
	expect_meeting(MAX_WORKERS + 1);
	cycle_pool(MAX_WORKERS + 1);
	expect_meeting(0);
	flush();
}

static void where_no_thread_may_start_the_caller_does_the_work(void)
{
	struct rlimit limit;
	pid_t child;

	open_on(pair_rails(0, 2, PLAIN_PAIR));
	assert_int_equal(regcache_suspend(), 0);
	assert_works_alone();
	assert_int_equal(regcache_resume(), 0);
	assert_has_every_worker();
	if (sanitized)
		return; /* it follows neither a raw fork nor a thread that fails to start */

	child = (pid_t)rgc_call(RGC_VIA_ASM, SYS_clone, SIGCHLD);
	if (!child) {
		assert_works_alone();
		_exit(0);
	}
	join_child(child);

	/* The limit does not apply to root. */
	if (!getuid() && setuid(65534))
		skip_because("root cannot become another user here");
	assert_int_equal(getrlimit(RLIMIT_NPROC, &limit), 0);
	assert_int_equal(setrlimit(RLIMIT_NPROC, &(struct rlimit){ 1, limit.rlim_max }), 0);
	assert_works_alone();
	assert_int_equal(setrlimit(RLIMIT_NPROC, &limit), 0);
	assert_has_every_worker();
}

static void *cycle_every_worker(void *unused)
{
	cycle_pool(MAX_WORKERS + 1);
	return unused;
}

static void a_child_that_is_forked_meanwhile_has_all_of_its_workers(void)
{
	pthread_t other;
	pid_t child;

	if (sanitized)
		skip_because("a sanitizer's own locks do not survive such a fork");
	open_on(backend_of(rails));
	expect_meeting(MAX_WORKERS + 2);
	other = start_thread(cycle_every_worker, NULL);
	await_count(&meeting.arrived, MAX_WORKERS + 1);
	child = fork();
	meeting.arrived++;
	if (!child) {
		assert_has_every_worker();
		_exit(0);
	}
	pthread_join(other, NULL);
	join_child(child);
}

static void call_back_in(struct rail *rail, const struct regcache_region *region)
{
	static atomic_bool once;

	(void)rail;
	if (is_home || atomic_exchange(&once, true))
		return;
	assert_int_equal(regcache_suspend(), -EDEADLK);
	/* The miss that this would wait for is waiting for it. */
	cycle(cache, (void *)region->addr, region->len, 0);
	flush();
}

static void flush_from_dereg(struct rail *rail, const struct regcache_region *region)
{
	(void)rail;
	assert_int_equal(madvise((void *)region->addr, region->len, MADV_DONTNEED), 0);
	flush();
}

static void a_workers_callback_may_call_into_the_cache(void)
{
	struct regcache_backend pair;

	for (size_t i = 0; i < 3; i++) {
		rails[i].on_reg = call_back_in;
		rails[i].on_dereg = flush_from_dereg;
	}
	pair = pair_rails(0, 3, PLAIN_PAIR);
	pair.flags |= REGCACHE_BACKEND_ANY_THREAD;
	open_on(pair);
	expect_meeting(3);
	cycle(cache, pool, PAGE, 0);
	assert_int_equal(keys, 6);
	cycle_pool(4);
	expect_meeting(3);
	regcache_invalidate(cache, 0, (uintptr_t)pool, 4 * PIECE);
	await_count(&meeting.arrived, 3);
	assert_int_equal(regcache_close(cache), 0);
	assert_nothing_is_registered();
}

static void *cycle_and_be_cancelled(void *finished)
{
	cycle_pool(4);
	flush();
	*(bool *)finished = true;
	pthread_testcancel();
	return NULL;
}

static void a_cancellation_waits_until_the_call_has_returned(void)
{
	bool finished = false;
	pthread_t other;
	void *result;

	if (sanitized)
		skip_because("a sanitizer does not follow a cancelled thread's stack");
	open_on(backend_of(rails));
	expect_meeting(5);
	other = start_thread(cycle_and_be_cancelled, &finished);
	await_count(&meeting.arrived, 4);
	assert_int_equal(pthread_cancel(other), 0);
	meeting.arrived++;
	pthread_join(other, &result);
	assert_true(finished && result == PTHREAD_CANCELED);
	assert_has_every_worker();
}

static void workers_leave_nothing_behind(void)
{
	long size;

	if (sanitized)
		skip_because("a sanitizer keeps memory for each thread");
	open_on(backend_of(rails));
	cycle_pool(1);
	flush();
	size = process_status("VmSize");
	for (int i = 0; i < 3; i++)
		assert_has_every_worker();
	assert_in_range(process_status("VmSize") - size, 0, (MAX_WORKERS - 1) * PAGE / KIB);
}

static cpu_set_t callers_cpus;

static void check_thread(struct rail *rail, const struct regcache_region *region)
{
	sigset_t blocked;
	cpu_set_t cpus;

	(void)rail;
	(void)region;
	assert_int_equal(sched_getaffinity(0, sizeof(cpus), &cpus), 0);
	assert_true(CPU_EQUAL(&cpus, &callers_cpus));
	assert_int_equal(syscall(SYS_sched_getscheduler, 0), SCHED_BATCH);
	pthread_sigmask(SIG_BLOCK, NULL, &blocked);
	assert_int_equal(sigismember(&blocked, SIGTERM), !is_home);
}

static void run_on(int cpu)
{
	CPU_ZERO(&callers_cpus);
	CPU_SET(cpu, &callers_cpus);
	if (sched_setaffinity(0, sizeof(callers_cpus), &callers_cpus))
		skip_because("it needs processors 0 and 1");
}

static void workers_keep_to_the_callers_processors_and_take_no_signals(void)
{
	run_on(sched_getcpu());
	assert_int_equal(syscall(SYS_sched_setscheduler, 0, SCHED_BATCH, &(int){ 0 }), 0);
	rails->on_reg = check_thread;
	open_on(backend_of(rails));
	assert_has_every_worker();
}

static long node_of(const void *page)
{
	int node = -1;

	syscall(SYS_get_mempolicy, &node, NULL, 0, page, MPOL_F_NODE | MPOL_F_ADDR);
	return node;
}

/* As if the scheduler had put the worker there. */
static void touch_from_afar(struct rail *rail, const struct regcache_region *region)
{
	cpu_set_t far;

	(void)rail;
	CPU_ZERO(&far);
	CPU_SET(!is_home, &far);
	assert_int_equal(sched_setaffinity(0, sizeof(far), &far), 0);
	*(volatile char *)region->addr = 1;
}

static void first_touches_land_on_the_callers_numa_node(void)
{
	unsigned nodes[2];
	uint64_t far;

	for (int cpu = 2; cpu--;) {
		run_on(cpu);
		assert_int_equal(syscall(SYS_getcpu, NULL, &nodes[cpu], NULL), 0);
	}
	if (nodes[0] == nodes[1] || nodes[1] >= 64 || process_status("Seccomp"))
		skip_because(
			"it needs processors 0 and 1 on different nodes, and no seccomp filter");
	rails->on_reg = touch_from_afar;
	far = UINT64_C(1) << nodes[1];
	for (int with_policy = 0; with_policy < 2; with_policy++) {
		if (with_policy)
			assert_int_equal(syscall(SYS_set_mempolicy, MPOL_BIND, &far, 65), 0);
		open_on(backend_of(rails));
		/* One touch would decide for all of a huge page. It fails where there are none. */
		madvise(pool, 4 * PIECE, MADV_NOHUGEPAGE);
		expect_meeting(4);
		cycle_pool(4);
		for (size_t i = 0; i < 4; i++)
			assert_int_equal(node_of(pool + i * PIECE), nodes[with_policy]);
	}
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		SCENARIO(eight_members_pin_and_unpin_side_by_side, UNDER_AUTO),
		SCENARIO(pieces_come_and_go_side_by_side, UNDER_ALL),
		SCENARIO(the_reaper_and_a_fork_deregister_side_by_side, UNDER_ALL),
		SCENARIO(without_the_flag_every_call_is_on_the_callers_thread, UNDER_AUTO),
		SCENARIO(members_without_the_flag_stay_while_the_others_go, UNDER_AUTO),
		SCENARIO(a_pair_has_the_new_flags_only_if_all_members_do, UNDER_DEFAULT),
		SCENARIO(the_member_that_gives_the_key_comes_first_and_goes_last, UNDER_DEFAULT),
		SCENARIO(a_members_failure_undoes_the_others, UNDER_DEFAULT),
		SCENARIO(a_pieces_failure_undoes_the_others, UNDER_DEFAULT),
		SCENARIO(pieces_that_just_fit_make_room_side_by_side, UNDER_DEFAULT),
		SCENARIO(the_bound_holds_for_nested_work_on_two_threads, UNDER_AUTO),
		SCENARIO(quick_calls_get_no_threads_until_they_turn_slow, UNDER_DEFAULT),
		SCENARIO(a_miss_that_evicts_one_region_starts_no_thread, UNDER_AUTO),
		SCENARIO(where_no_thread_may_start_the_caller_does_the_work, UNDER_AUTO),
		SCENARIO(a_child_that_is_forked_meanwhile_has_all_of_its_workers, UNDER_DEFAULT),
		SCENARIO(a_workers_callback_may_call_into_the_cache, UNDER_AUTO | UNDER_UFFD),
		SCENARIO(a_cancellation_waits_until_the_call_has_returned, UNDER_DEFAULT),
		SCENARIO(workers_leave_nothing_behind, UNDER_AUTO),
		SCENARIO(workers_keep_to_the_callers_processors_and_take_no_signals, UNDER_DEFAULT),
		SCENARIO(first_touches_land_on_the_callers_numa_node, UNDER_DEFAULT),
	};

	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
