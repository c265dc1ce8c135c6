// SPDX-License-Identifier: BSD-2-Clause
#include "recorder.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/base.h"
#include "caches.h"
#include "clock.h"
#include "file.h"
#include "json.h"
#include "rank.h"
#include "trace.h"
#include "variables.h"

/* Both periods grow with the run, so that many ranks do not load a shared file system. */
#define FIRST_SAMPLE_MS 250
#define FIRST_WRITE_MS 1000
#define LONGEST_WRITE_MS 60000
/* A program may end by _exit() after its last close. One that keeps closing is not slowed for that.
 */
#define WRITES_AT_CLOSE 4
/* exit() may have been called inside the recorder, by a signal handler, or the disk may hang. */
#define PATIENCE_AT_EXIT_S 5

/* Set once. */
static struct {
	pthread_once_t once;
	char folder[PATH_MAX], id[16];
	size_t trace_bytes;
} run = { .once = PTHREAD_ONCE_INIT };

/* A forked child starts afresh. Lock order: `writing`, then `lock`. */
static struct {
	pthread_mutex_t writing, lock;
	struct rgc_identity identity;
	uint64_t start_ns;

	/* Under `lock` */
	struct rgc_figures figures;
	bool has_thread, changed; /* since the last write */
	bool written, said_finished;
	uint64_t sample_ms, next_sample_ms, next_write_ms;
	unsigned closes;

	/* Under `writing` */
	bool exited, complained;
	char text[RGC_JSON_SIZE];
} recorder;

static struct rgc_sample take_sample(void)
{
	const struct rgc_figures *figures = &recorder.figures;
	struct rgc_sample sample = {
		.ms = (rgc_clock_ns(CLOCK_MONOTONIC) - recorder.start_ns) / RGC_NS_PER_MS,
		.pinned = figures->pinned.now,
	};

	rgc_caches_count_all();
	for (size_t i = 0; i < figures->account_count; i++) {
		sample.hits += figures->accounts[i].stats.hits;
		sample.misses += figures->accounts[i].stats.misses;
	}
	return sample;
}

/* When they are full, every second one goes and the period doubles. */
static void keep_sample(struct rgc_sample sample)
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

static void path_of(char path[PATH_MAX], const char *prefix, const char *suffix)
{
	const struct rgc_identity *identity = &recorder.identity;
	char host[sizeof(identity->host)], rank[32] = "";

	memcpy(host, identity->host, sizeof(host));
	for (char *c = host; *c; c++)
		if (!isascii(*c) || !(isalnum(*c) || *c == '-'))
			*c = '_';
	if (identity->rank >= 0)
		snprintf(rank, sizeof(rank), "rank%ld.", identity->rank);
	if (snprintf(path, PATH_MAX, "%s/%s%s%s.%d.%s.%s", run.folder, prefix, rank, host,
		     identity->pid, run.id, suffix) >= PATH_MAX)
		path[0] = '\0';
}

/* Whoever asked for the report must hear why it is missing, but only once. */
static void complain(const char *path, int err)
{
	if (!err || recorder.complained)
		return;
	recorder.complained = true;
	dprintf(STDERR_FILENO, "regcache: cannot write %s: %s\n", *path ? path : run.folder,
		strerror(*path ? -err : ENAMETOOLONG));
}

/* Needs both locks, and releases `lock`. */
static void write_files(bool finished)
{
	static char path[PATH_MAX], temporary[PATH_MAX];

	rgc_json_render(recorder.text, &recorder.identity, &recorder.figures, take_sample(),
			finished);
	recorder.changed = false;
	recorder.written = true;
	recorder.said_finished = finished;
	pthread_mutex_unlock(&recorder.lock);

	path_of(path, "", "trace");
	complain(path, rgc_trace_write(path));
	path_of(path, "", "json");
	path_of(temporary, ".", "json");
	complain(path, rgc_file_replace(path, temporary, recorder.text));
}

static void write_now(void)
{
	const int saved = errno;
	int cancel;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	pthread_mutex_lock(&recorder.writing);
	if (!recorder.exited) {
		pthread_mutex_lock(&recorder.lock);
		/* With its caches closed it has all its figures, however it then ends. */
		write_files(recorder.closes && !rgc_caches_any_open());
	}
	pthread_mutex_unlock(&recorder.writing);
	pthread_setcancelstate(cancel, NULL);
	errno = saved;
}

/* Does what is due, and returns the milliseconds until more is. 0: nothing can change any more. */
static uint64_t tick(void)
{
	struct rgc_sample now;
	uint64_t wait_ms;
	bool writes;

	pthread_mutex_lock(&recorder.lock);
	now = take_sample();
	if (now.ms >= recorder.next_sample_ms)
		keep_sample(now);
	recorder.has_thread = recorder.changed || rgc_caches_any_open();
	writes = recorder.has_thread && now.ms >= recorder.next_write_ms;
	if (writes)
		recorder.next_write_ms = now.ms + rgc_min(now.ms, LONGEST_WRITE_MS);
	wait_ms = recorder.has_thread
			  ? rgc_min(recorder.next_sample_ms, recorder.next_write_ms) - now.ms
			  : 0;
	pthread_mutex_unlock(&recorder.lock);
	if (writes)
		write_now();
	return wait_ms;
}

/* It ends when it can, since it would keep a process alive whose other threads have all ended. */
static void *run_thread(void *unused)
{
	(void)unused;
	prctl(PR_SET_NAME, "regcache-report");
	for (uint64_t ms; (ms = tick());)
		usleep((useconds_t)(ms * 1000));
	return NULL;
}

static bool start_thread(void)
{
	sigset_t all, before;
	pthread_t thread;
	int err;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	err = pthread_create(&thread, NULL, run_thread, NULL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return !err && !pthread_detach(thread);
}

static void start_afresh(void)
{
	pthread_mutex_init(&recorder.writing, NULL);
	pthread_mutex_init(&recorder.lock, NULL);
	recorder.identity.pid = getpid();
	recorder.identity.start_ms = rgc_clock_ns(CLOCK_REALTIME) / RGC_NS_PER_MS;
	recorder.start_ns = rgc_clock_ns(CLOCK_MONOTONIC);
	rgc_caches_disown();
	memset(&recorder.figures, 0, sizeof(recorder.figures));
	recorder.has_thread = recorder.changed = recorder.written = recorder.said_finished = false;
	recorder.exited = recorder.complained = false;
	recorder.sample_ms = FIRST_SAMPLE_MS;
	recorder.next_sample_ms = 0;
	recorder.next_write_ms = FIRST_WRITE_MS;
	recorder.closes = 0;
	rgc_trace_reset(run.trace_bytes);
}

static void set_up(void)
{
	const char *folder = secure_getenv(RGC_RUN_REPORT), *id = secure_getenv(RGC_RUN_ID);
	const char *trace = secure_getenv(RGC_RUN_TRACE);
	struct rgc_identity *identity = &recorder.identity;

	if (!folder || !*folder || !id || pthread_atfork(NULL, NULL, start_afresh))
		return;
	snprintf(run.folder, sizeof(run.folder), "%s", folder);
	snprintf(run.id, sizeof(run.id), "%s", id);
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
	const bool starts = !recorder.has_thread;

	recorder.changed = recorder.has_thread = true;
	pthread_mutex_unlock(&recorder.lock);
	/* Outside the lock, as it may need the loader's. Without it there is still a report at the
	 * end. */
	if (starts && !start_thread()) {
		pthread_mutex_lock(&recorder.lock);
		recorder.has_thread = false;
		pthread_mutex_unlock(&recorder.lock);
	}
}

void rgc_recorder_unlock_after_close(void)
{
	const bool writes = !rgc_caches_any_open() && recorder.closes++ < WRITES_AT_CLOSE;

	recorder.changed = true;
	pthread_mutex_unlock(&recorder.lock);
	if (writes)
		write_now();
}

/* A rank that never uses a cache has a report too, even if it is killed. Its helpers have none. */
__attribute__((constructor)) static void write_at_start(void)
{
	if (is_recording() && rgc_run_is_command())
		write_now();
}

__attribute__((destructor)) static void write_at_exit(void)
{
	struct timespec until;

	clock_gettime(CLOCK_REALTIME, &until);
	until.tv_sec += PATIENCE_AT_EXIT_S;
	if (!is_recording() || pthread_mutex_timedlock(&recorder.writing, &until))
		return;
	recorder.exited = true;
	if (!pthread_mutex_timedlock(&recorder.lock, &until)) {
		if (recorder.changed || (recorder.written && !recorder.said_finished))
			write_files(true);
		else
			pthread_mutex_unlock(&recorder.lock);
	}
	pthread_mutex_unlock(&recorder.writing);
}
