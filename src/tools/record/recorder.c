// SPDX-License-Identifier: BSD-2-Clause
#include "recorder.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/base.h"
#include "caches.h"
#include "clock.h"
#include "json.h"
#include "output.h"
#include "rank.h"
#include "thread.h"
#include "trace.h"
#include "variables.h"

/* Both periods grow with the run, so that many ranks do not load a shared file system. */
#define FIRST_SAMPLE_MS 250
#define FIRST_WRITE_MS 1000
#define LONGEST_WRITE_MS 60000
/* A program may end by _exit() after its last close. One that keeps closing is not slowed for that.
 */
#define WRITES_AT_CLOSE 4
/* exit() may come from a signal handler that has interrupted a lock's holder, or the disk may hang.
 */
#define PATIENCE_AT_EXIT_S 5

/* Set once. */
static struct {
	pthread_once_t once;
	size_t trace_bytes;
} run = { .once = PTHREAD_ONCE_INIT };

/* A forked child starts afresh. Lock order: `writing`, then `lock`. */
static struct {
	pthread_mutex_t writing, lock;
	struct rgc_identity identity;
	uint64_t start_ns;

	/* Under `lock` */
	struct rgc_figures figures;
	pthread_cond_t wake;
	pthread_t thread; /* any other that still runs has been told to end */
	bool has_thread, suspended, exiting;
	bool used, changed; /* ever, and since the last write */
	bool said_finished, said_unfinished;
	uint64_t sample_ms, next_sample_ms, next_write_ms;
	unsigned closes;

	char text[RGC_JSON_SIZE]; /* under `writing` */
} recorder;

static uint64_t elapsed_ms(void)
{
	return (rgc_clock_ns(CLOCK_MONOTONIC) - recorder.start_ns) / RGC_NS_PER_MS;
}

/* Of the figures as they were last counted. */
static struct rgc_record_sample take_sample(void)
{
	const struct rgc_figures *figures = &recorder.figures;
	struct rgc_record_sample sample = { .ms = elapsed_ms(), .pinned = figures->pinned.now };

	for (size_t i = 0; i < figures->account_count; i++) {
		sample.hits += figures->accounts[i].stats.hits;
		sample.misses += figures->accounts[i].stats.misses;
	}
	return sample;
}

/* When they are full, every second one goes and the period doubles. */
static void keep_sample(struct rgc_record_sample sample)
{
	struct rgc_figures *figures = &recorder.figures;

	if (figures->sample_count == RGC_RECORD_SAMPLES) {
		figures->sample_count /= 2;
		for (size_t i = 0; i < figures->sample_count; i++)
			figures->samples[i] = figures->samples[2 * i + 1];
		recorder.sample_ms *= 2;
	}
	figures->samples[figures->sample_count++] = sample;
	recorder.next_sample_ms = sample.ms + recorder.sample_ms;
}

/* Needs both locks, and releases them. */
static void write_and_unlock(void)
{
	const struct rgc_record_sample now = take_sample();
	/* With its caches closed it has all its figures, however it then ends. */
	const bool finished = recorder.exiting || (recorder.closes && !rgc_caches_any_open());
	const bool used = recorder.used;

	rgc_json_render(recorder.text, &recorder.identity, &recorder.figures, now, finished);
	recorder.changed = false;
	recorder.said_finished = finished;
	recorder.said_unfinished = !finished;
	recorder.next_write_ms =
		now.ms + rgc_min(rgc_max(now.ms, FIRST_WRITE_MS), LONGEST_WRITE_MS);
	pthread_mutex_unlock(&recorder.lock);
	rgc_output_write(&recorder.identity, recorder.text, used);
	pthread_mutex_unlock(&recorder.writing);
}

static void write_now(void)
{
	pthread_mutex_lock(&recorder.writing);
	pthread_mutex_lock(&recorder.lock);
	rgc_caches_count_all();
	write_and_unlock();
}

static bool is_the_thread(void)
{
	return recorder.has_thread && pthread_equal(recorder.thread, pthread_self());
}

static void sleep_until(uint64_t ms)
{
	const uint64_t ns = recorder.start_ns + ms * RGC_NS_PER_MS, second = 1000 * RGC_NS_PER_MS;
	const struct timespec until = { (time_t)(ns / second), (long)(ns % second) };

	pthread_cond_timedwait(&recorder.wake, &recorder.lock, &until);
}

static void run_thread(void)
{
	bool exiting;

	prctl(PR_SET_NAME, "regcache-report");
	pthread_mutex_lock(&recorder.lock);
	while (is_the_thread()) {
		if (elapsed_ms() >= recorder.next_sample_ms) {
			rgc_caches_count_all();
			keep_sample(take_sample());
		} else if (elapsed_ms() >= recorder.next_write_ms) {
			pthread_mutex_unlock(&recorder.lock);
			write_now();
			pthread_mutex_lock(&recorder.lock);
		} else {
			sleep_until(rgc_min(recorder.next_sample_ms, recorder.next_write_ms));
		}
	}
	exiting = recorder.exiting;
	pthread_mutex_unlock(&recorder.lock);
	if (exiting)
		write_now();
}

/* Needs the lock, and releases it. Starts or ends the thread, and then writes if it is told to. */
static void settle_and_unlock(bool writes)
{
	const bool wanted = !recorder.suspended && rgc_caches_any_open();
	const bool ends = recorder.has_thread && !wanted;
	const pthread_t thread = recorder.thread;
	const int saved = errno;
	int cancel;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	if (ends) {
		recorder.has_thread = false;
		pthread_cond_broadcast(&recorder.wake);
	} else if (wanted && !recorder.has_thread && !recorder.exiting) {
		recorder.has_thread = rgc_record_start_thread(&recorder.thread, run_thread);
	}
	pthread_mutex_unlock(&recorder.lock);
	if (ends)
		pthread_join(thread, NULL);
	if (writes)
		write_now();
	pthread_setcancelstate(cancel, NULL);
	errno = saved;
}

static void start_afresh(void)
{
	pthread_condattr_t monotonic;

	pthread_mutex_init(&recorder.writing, NULL);
	pthread_mutex_init(&recorder.lock, NULL);
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&recorder.wake, &monotonic);
	pthread_condattr_destroy(&monotonic);

	recorder.identity.pid = getpid();
	recorder.identity.start_ms = rgc_clock_ns(CLOCK_REALTIME) / RGC_NS_PER_MS;
	recorder.start_ns = rgc_clock_ns(CLOCK_MONOTONIC);
	rgc_caches_disown();
	memset(&recorder.figures, 0, sizeof(recorder.figures));
	recorder.has_thread = recorder.exiting = recorder.used = recorder.changed = false;
	recorder.said_finished = recorder.said_unfinished = false;
	recorder.sample_ms = FIRST_SAMPLE_MS;
	recorder.next_sample_ms = 0;
	recorder.next_write_ms = FIRST_WRITE_MS;
	recorder.closes = 0;
	rgc_trace_reset(run.trace_bytes);
}

static void set_up(void)
{
	const char *trace = secure_getenv(RGC_RUN_TRACE);
	struct rgc_identity *identity = &recorder.identity;

	if (!rgc_output_set_up() || pthread_atfork(NULL, NULL, start_afresh))
		return;
	run.trace_bytes = trace ? strtoull(trace, NULL, 10) : 0;
	gethostname(identity->host, sizeof(identity->host) - 1);
	snprintf(identity->command, sizeof(identity->command), "%s", program_invocation_short_name);
	identity->rank = rgc_host_rank();
	identity->ranks = rgc_host_ranks();
	rgc_json_note_settings(identity);
	start_afresh();
}

/* Not in a child whose fork ran no handlers: the locks and the figures there are its parent's. */
static bool is_recording(void)
{
	pthread_once(&run.once, set_up);
	return recorder.identity.pid == getpid();
}

struct rgc_figures *rgc_recorder_lock(void)
{
	if (!is_recording())
		return NULL;
	pthread_mutex_lock(&recorder.lock);
	return &recorder.figures;
}

void rgc_recorder_unlock(void)
{
	pthread_mutex_unlock(&recorder.lock);
}

void rgc_recorder_unlock_after_change(void)
{
	const bool open = rgc_caches_any_open();
	bool writes;

	recorder.used = recorder.changed = true;
	if (open)
		writes = recorder.said_finished;
	else if (recorder.has_thread)
		writes = recorder.closes++ < WRITES_AT_CLOSE;
	else /* Nothing is cached, so there is no thread to do it. */
		writes = elapsed_ms() >= recorder.next_write_ms;
	settle_and_unlock(writes);
}

void rgc_recorder_suspend(bool suspended)
{
	if (!rgc_recorder_lock())
		return;
	recorder.suspended = suspended;
	rgc_caches_count_all();
	settle_and_unlock(false);
}

/* A rank that never uses a cache has a report too, even if it is killed. Its helpers have none. */
__attribute__((constructor)) static void write_at_start(void)
{
	if (is_recording() && rgc_run_is_command())
		write_now();
}

/* This thread must not ask a cache for its statistics, since it may have been holding its lock. */
__attribute__((destructor)) static void write_at_exit(void)
{
	struct timespec until;
	bool has_thread;

	clock_gettime(CLOCK_REALTIME, &until);
	until.tv_sec += PATIENCE_AT_EXIT_S;
	if (!is_recording() || pthread_mutex_timedlock(&recorder.writing, &until))
		return;
	if (pthread_mutex_timedlock(&recorder.lock, &until)) {
		pthread_mutex_unlock(&recorder.writing);
		return;
	}
	recorder.exiting = true;
	has_thread = recorder.has_thread;
	recorder.has_thread = false;
	if (!has_thread && (recorder.changed || recorder.said_unfinished)) {
		write_and_unlock();
		return;
	}
	pthread_cond_broadcast(&recorder.wake);
	pthread_mutex_unlock(&recorder.lock);
	pthread_mutex_unlock(&recorder.writing);
	if (has_thread)
		pthread_timedjoin_np(recorder.thread, NULL, &until);
}
