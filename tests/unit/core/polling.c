/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory that is freed with no event, and the cache's questions about it. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/poll.h"
#include "gpu.h"

#define PATIENCE_MS 30000
#define AWAIT(condition)                                                                           \
	do {                                                                                       \
		for (int ms = 0; !(condition) && ms < PATIENCE_MS; ms++)                           \
			usleep(1000);                                                              \
		assert_true(condition);                                                            \
	} while (0)

static struct question {
	atomic_bool is_open, may_end;
} question;

static void wait_in_poll(void)
{
	question.is_open = true;
	while (!question.may_end)
		usleep(100);
	question.is_open = false;
}

/* Returns once the reaper is inside freed(). */
static void open_question(void)
{
	question.may_end = false;
	gpu.in_poll = wait_in_poll;
	AWAIT(question.is_open);
}

/* Returns how many regions were deregistered. */
static int poll_and_flush(struct regcache *cache)
{
	rgc_cancel_off();
	rgc_poll_and_wait(cache, UINT32_MAX);
	rgc_cancel_restore();
	return regcache_flush(cache, REGCACHE_FLUSH_DEAD);
}

static void freed_memory_is_deregistered_with_no_call(void **state)
{
	struct rig *rig = *state;

	rig->backend.flags = REGCACHE_BACKEND_ANY_THREAD;
	gpu_open(rig);
	count_gpu_hits(rig, GPU(0), 0, 100);
	for (size_t i = 0; i < 100; i += 2)
		gpu_reuse(i);
	AWAIT(registered(rig) == 50);
	assert_int_equal(count_gpu_hits(rig, GPU(0), 0, 100), 50);

	/* The reaper sleeps for good while nothing is kept. */
	assert_int_equal(regcache_flush(rig->cache, REGCACHE_FLUSH_IDLE), 100);
	usleep(300000);
	count_gpu_hits(rig, GPU(0), 0, 1);
	gpu_reuse(0);
	AWAIT(registered(rig) == 0);
}

static void a_backend_of_one_thread_is_left_to_the_next_call(void **state)
{
	struct rig *rig = *state;

	gpu_open(rig);
	hits(rig, 0);
	count_gpu_hits(rig, GPU(0), 0, 1);
	gpu_reuse(0);
	AWAIT(stats_of(rig->cache).dead_bytes);
	assert_int_equal(registered(rig), 2);
	assert_true(hits(rig, 0));
	assert_int_equal(registered(rig), 1);
}

static void a_held_region_loses_its_key_and_goes_at_its_put(void **state)
{
	const struct regcache_region *held, *found;
	struct rig *rig = *state;

	gpu.ops.valid_part = NULL;
	gpu_open(rig);
	held = get_request(rig, gpu_request(GPU(0), 0, 0, PAGE));
	gpu_reuse(0);
	assert_int_equal(poll_and_flush(rig->cache), 0);
	assert_int_equal(regcache_get_key(rig->cache, held->rkey, held->iova, 1, 0, &found),
			 -ENOENT);
	regcache_put(rig->cache, held);
	assert_int_equal(registered(rig), 0);
}

static void one_round_finds_all_that_was_freed(void **state)
{
	struct rig *rig = *state;

	gpu_open(rig);
	count_gpu_hits(rig, GPU(0), 0, 2000);
	for (size_t i = 0; i < 2000; i += 4)
		gpu_reuse(i);
	assert_int_equal(poll_and_flush(rig->cache), 500);
}

static void misses_keep_freed_memory_from_piling_up(void **state)
{
	struct rig *rig = *state;

	gpu_open(rig);
	for (size_t i = 0; i < 1000; i++) {
		count_gpu_hits(rig, GPU(0), i, 1);
		gpu_reuse(i);
	}
	assert_true(registered(rig) < 100);
}

static void the_poll_can_be_switched_off(void **state)
{
	struct rig *rig = *state;

	assert_int_equal(setenv("REGCACHE_NO_POLL", "1", 1), 0);
	gpu_open(rig);
	unsetenv("REGCACHE_NO_POLL");
	count_gpu_hits(rig, GPU(0), 0, 10);
	gpu_reuse(0);
	assert_int_equal(poll_and_flush(rig->cache), 0);
	assert_int_equal(count_gpu_hits(rig, GPU(0), 0, 10), 9);
	assert_int_equal(gpu.polls, 0);
}

static _Thread_local bool has_asked;

static void note_asking(void)
{
	has_asked = true;
}

static int refuse(void *ctx, const struct regcache_request *req, struct regcache_region *region)
{
	return req->memory ? counting_backend(ctx).reg(ctx, req, region) : -ENOMEM;
}

static void the_hosts_gets_and_a_flush_ask_nothing(void **state)
{
	const struct regcache_region *region;
	struct rig *rig = *state;

	rig->backend.reg = refuse;
	gpu_open(rig);
	count_gpu_hits(rig, GPU(0), 0, 10);
	gpu.in_poll = note_asking;
	assert_int_equal(regcache_flush(rig->cache, REGCACHE_FLUSH_DEAD), 0);
	assert_int_equal(regcache_get(rig->cache, buffer(0), PAGE, 0, &region), -ENOMEM);
	assert_false(has_asked);
}

static void a_full_device_waits_for_an_open_question_but_not_for_ever(void **state)
{
	struct rig *rig = *state;

	gpu_open(rig);
	count_gpu_hits(rig, GPU(0), 0, 10);
	gpu.bar = gpu.pinned;
	open_question();
	assert_int_equal(count_gpu_hits(rig, GPU(0), 10, 1), 0);
	question.may_end = true;
}

static void a_region_may_go_while_it_is_asked_about(void **state)
{
	struct rig *rig = *state;

	gpu_open(rig);
	count_gpu_hits(rig, GPU(0), 0, 1);
	open_question();
	assert_int_equal(
		regcache_retire(rig->cache, get_request(rig, gpu_request(GPU(0), 0, 0, 1))), 0);
	assert_int_equal(registered(rig), 0);
	assert_int_equal(gpu.watches, 1);

	/* The answer is about the old region, whatever has come since. */
	gpu_reuse(0);
	assert_int_equal(count_gpu_hits(rig, GPU(0), 0, 10), 0);
	question.may_end = true;
	AWAIT(gpu.watches == 10);
	assert_int_equal(count_gpu_hits(rig, GPU(0), 0, 10), 10);
}

static void *end_question_later(void *arg)
{
	usleep(50000);
	question.may_end = true;
	return arg;
}

static void close_and_suspend_wait_for_the_answer(void **state)
{
	struct rig *rig = *state;
	pthread_t thread;

	for (int suspends = 0; suspends < 2; suspends++) {
		gpu_open(rig);
		count_gpu_hits(rig, GPU(0), 0, 1);
		open_question();
		assert_int_equal(pthread_create(&thread, NULL, end_question_later, NULL), 0);
		if (suspends)
			assert_int_equal(regcache_suspend(), 0);
		else
			rig_close(rig);
		assert_false(question.is_open);
		assert_int_equal(gpu.watches, 0);
		pthread_join(thread, NULL);
	}
	assert_int_equal(regcache_resume(), 0);
	count_gpu_hits(rig, GPU(0), 0, 1);
	gpu_reuse(0);
	AWAIT(stats_of(rig->cache).dead_bytes);
}

static void assert_exits_cleanly(pid_t child)
{
	int status;

	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

static void a_child_forked_during_a_question_can_ask_its_own(void **state)
{
	struct rig *rig = *state;
	pid_t child;

#ifdef RGC_THREAD_SANITIZER
	skip_because("ThreadSanitizer allows no new thread after such a fork");
#endif
	gpu_open(rig);
	count_gpu_hits(rig, GPU(0), 0, 1);
	open_question();
	child = fork();
	question.may_end = true;
	if (!child) {
		alarm(PATIENCE_MS / 1000);
		count_gpu_hits(rig, GPU(0), 1, 1);
		gpu_reuse(1);
		_exit(poll_and_flush(rig->cache) != 1);
	}
	assert_exits_cleanly(child);
}

static void take_runtime_apart(void)
{
	const long polls = gpu.polls;
	const bool was_open = question.is_open;

	usleep(450000);
	_exit(was_open || gpu.polls != polls);
}

/* It must come first, since a process installs the library's exit handler once. */
static void exit_stops_the_questions_before_the_runtime_goes(void **state)
{
	const pid_t child = fork();
	struct rig *rig = *state;
	pthread_t thread;

	if (!child) {
		atexit(take_runtime_apart);
		gpu_open(rig);
		count_gpu_hits(rig, GPU(0), 0, 1);
		open_question();
		pthread_create(&thread, NULL, end_question_later, NULL);
		pthread_detach(thread);
		exit(2);
	}
	assert_exits_cleanly(child);
}

#define THREADS 4
#define EACH 8

static struct race {
	struct rig *rig;
	atomic_uint next, stale, lost_keys;
} race;

static void *use_and_free(void *arg)
{
	struct regcache *cache = race.rig->cache;
	const size_t first = (size_t)race.next++ * EACH;
	uint64_t random = first + 1;

	for (size_t round = 0; round < 20000; round++) {
		const uint64_t bits = next_random(&random) >> 32;
		const size_t number = first + bits % EACH;
		const struct regcache_region *region =
			get_request(race.rig, gpu_request(GPU(bits >> 4 & 1), number, 0, PAGE));

		race.stale += gpu_frees_at_reg(region) != gpu.frees[number];
		if ((bits >> 8) % 16 == 0)
			poll_and_flush(cache);
		else if (bits >> 8 & 1)
			regcache_flush(cache, REGCACHE_FLUSH_OLDEST);
		race.lost_keys += regcache_check(cache, region) != 0;
		regcache_put(cache, region);
		if (bits >> 16 & 1)
			gpu_reuse(number);
	}
	return arg;
}

static void yield(void)
{
	sched_yield();
}

static void questions_that_race_with_frees_and_evictions_cost_no_key(void **state)
{
	pthread_t threads[THREADS];

	race.rig = *state;
	race.rig->backend.flags = REGCACHE_BACKEND_ANY_THREAD;
	gpu.in_poll = yield;
	gpu_open(race.rig);
	for (size_t i = 0; i < THREADS; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, use_and_free, NULL), 0);
	for (size_t i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	assert_int_equal(race.stale, 0);
	assert_int_equal(race.lost_keys, 0);
	assert_true(gpu.polls > 1000 && stats_of(race.rig->cache).hits > 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		GPU_TEST(exit_stops_the_questions_before_the_runtime_goes),
		GPU_TEST(freed_memory_is_deregistered_with_no_call),
		GPU_TEST(a_backend_of_one_thread_is_left_to_the_next_call),
		GPU_TEST(a_held_region_loses_its_key_and_goes_at_its_put),
		GPU_TEST(one_round_finds_all_that_was_freed),
		GPU_TEST(misses_keep_freed_memory_from_piling_up),
		GPU_TEST(the_poll_can_be_switched_off),
		GPU_TEST(the_hosts_gets_and_a_flush_ask_nothing),
		GPU_TEST(a_full_device_waits_for_an_open_question_but_not_for_ever),
		GPU_TEST(a_region_may_go_while_it_is_asked_about),
		GPU_TEST(close_and_suspend_wait_for_the_answer),
		GPU_TEST(a_child_forked_during_a_question_can_ask_its_own),
		GPU_TEST(questions_that_race_with_frees_and_evictions_cost_no_key),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
