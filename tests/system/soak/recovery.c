/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The check that the cache recovers from a storm: buffers hit again, and the process has little
 * more than the plain one. The main thread runs it for all, while the others wait.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/jobs.h"
#include "soak.h"

#define REUSED_BLOCKS 8
#define LAPS 10
#define HIGHEST_FD 1024

/* What the library may add. A leak passes any of these in time, as they hold for every round. */
#define EXTRA_VMAS 60
#define EXTRA_DESCRIPTORS 2
#define EXTRA_THREADS 2
#define EXTRA_KIB 4096
/* libc keeps the stack and guard of the second cache's reaper. */
#define SPARE_STACK_VMAS 2
/*
 * glibc keeps an arena for each thread that allocates, as pthread_create() does, and hands it on
 * when the thread ends. So there are as many as workers and reapers have happened to run at once.
 */
#define EXTRA_ARENAS (RGC_MAX_WORKERS + 2)
#define ARENA_SIZE (64 * MIB)
#define VMAS_PER_ARENA 2

struct buffer {
	struct worker *owner;
	char *start;
	bool shared;
};

/* A word of each, so that all fit the cache together. */
static struct buffer
	buffers[WORKERS * (ZONES * ZONE_PAGES + REUSED_BLOCKS + ANCHORS + FILE_MAPPINGS + 2)];
static size_t buffer_count;

static bool is_the_hosts[HIGHEST_FD];
static size_t host_descriptors;

void note_host_descriptors(void)
{
	for (int fd = 0; fd < HIGHEST_FD; fd++)
		is_the_hosts[fd] = fcntl(fd, F_GETFD) >= 0;
	host_descriptors = count_descriptors();
}

void close_library_descriptors(void)
{
	for (int fd = 0; fd < HIGHEST_FD; fd++)
		if (!is_the_hosts[fd])
			close(fd);
}

/* A miss in a new mapping finds out, and the next get opens another. */
void replace_library_descriptors(void)
{
	char *fresh = map_fenced(soak.page);

	for (int i = 0; i < 2; i++)
		cycle(soak.pins.cache, fresh, soak.page, 0);
	unmap_fenced(fresh, soak.page);
}

static void add_buffer(struct worker *w, char *start)
{
	uintptr_t last_page = ((uintptr_t)sbrk(0) - 1) / soak.page;

	/* The heap's last page is kept only if the hooks see brk(). */
	if (monitor_has(REGCACHE_MECHANISM_HOOKS) || (uintptr_t)start / soak.page != last_page)
		buffers[buffer_count++] = (struct buffer){ w, start, false };
}

/* The pages that the storm has left, since a new mapping would clear what it did to them. */
static void list_buffers(struct worker *w)
{
	for (struct zone *zone = w->zones; zone < w->zones + ZONES; zone++)
		for (unsigned i = 0; i < zone->pages; i++)
			if (zone->prot[i] == RW)
				add_buffer(w, start_of((struct range){ zone, i, 1 }));
	for (unsigned i = 0; i < REUSED_BLOCKS && i < w->block_count; i++)
		add_buffer(w, w->blocks[w->block_count - 1 - i].buf);
	/* `reloc` keeps no thread's stack. */
	for (unsigned i = 0; i < ANCHORS; i++)
		if (i != ON_STACK || !monitor_has(REGCACHE_MECHANISM_RELOC))
			add_buffer(w, w->anchors[i].buf);
	add_buffer(w, handler_page(w));
	add_buffer(w, lone_page(w));
	for (unsigned i = 0; i < FILE_MAPPINGS; i++)
		if (w->files[i].vouched)
			buffers[buffer_count++] = (struct buffer){ w, w->files[i].start, true };
}

static const struct regcache_region *get_word(const struct buffer *buffer, bool vouch)
{
	if (vouch && buffer->shared)
		return get_requested(buffer->owner, request_for(buffer->start, sizeof(uint64_t),
								REGCACHE_GET_KEEP));
	return get_buffer(buffer->owner, buffer->start, sizeof(uint64_t), REGCACHE_LOCAL_WRITE);
}

/* Returns how many gets missed, and one of those. */
static size_t lap(bool check_pins, bool vouch, const struct buffer **missed)
{
	uint64_t hits = stats_of(soak.pins.cache).hits;
	size_t misses = 0;

	for (const struct buffer *buffer = buffers; buffer < buffers + buffer_count; buffer++) {
		const struct regcache_region *region = get_word(buffer, vouch);
		uint64_t before = hits;

		if (check_pins)
			check_pin(buffer->owner, region, buffer->start, sizeof(uint64_t));
		regcache_put(soak.pins.cache, region);
		hits = stats_of(soak.pins.cache).hits;
		if (hits == before) {
			misses++;
			*missed = buffer;
		}
	}
	return misses;
}

static _Noreturn void fail_to_hit(const struct buffer *missed, size_t misses, size_t gets)
{
	struct regcache_stats stats = stats_of(soak.pins.cache);

	fail_check(missed->owner, CHECK_RECOVERY,
		   "%zu of %zu gets missed%s%s; fallbacks %#llx; unwatched so far: "
		   "%llu changing, %llu refused",
		   misses, gets, misses ? ", the last at " : "",
		   misses ? name_of(missed->start).text : "", (unsigned long long)stats.fallbacks,
		   (unsigned long long)stats.unwatched_changing,
		   (unsigned long long)stats.unwatched_refused);
}

void check_hits(void)
{
	double deadline = seconds_now() + PATIENCE_SECONDS;
	const struct buffer *missed = buffers;
	size_t misses;

	buffer_count = 0;
	for (unsigned i = 0; i < WORKERS; i++)
		list_buffers(&soak.workers[i]);
	lap(true, false, &missed);
	/* A storm may end the trust in a mapping, since it leaves the monitor in doubt. */
	while ((misses = lap(false, true, &missed)) || stats_of(soak.pins.cache).fallbacks) {
		if (seconds_now() > deadline)
			fail_to_hit(missed, misses, buffer_count);
		usleep(5000);
	}
	for (unsigned i = 0; i < LAPS; i++)
		misses += lap(i == 0, false, &missed);
	if (misses * 100 > LAPS * buffer_count)
		fail_to_hit(missed, misses, LAPS * buffer_count);
}

/* A thread of the library's may be busy with a descriptor or a dead region, so this waits. */
void check_bound(const char *what, long (*excess)(void), long allowed)
{
	double deadline = seconds_now() + PATIENCE_SECONDS;
	long found;

	while ((found = excess()) > allowed) {
		if (seconds_now() > deadline)
			fail_check(soak.workers, CHECK_RECOVERY, "%ld more %s, where %ld may be",
				   found, what, allowed);
		usleep(5000);
	}
}

/* An arena is aligned to its size, and what it has not used yet is inaccessible. */
static size_t count_arenas(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	size_t count = 0;
	char line[512];

	assert_non_null(maps);
	while (fgets(line, sizeof(line), maps)) {
		char *rest;
		uintptr_t start = strtoul(line, &rest, 16), end = strtoul(rest + 1, &rest, 16);

		count += strncmp(rest, " ---p", 5) == 0 && end % ARENA_SIZE == 0 &&
			 end - start > ARENA_SIZE / 2;
	}
	fclose(maps);
	return count;
}

static long extra_arenas(void)
{
	return (long)count_arenas() - (long)journal()->arenas;
}

static long extra_vmas(void)
{
	return (long)count_vmas() - (long)journal()->vmas - VMAS_PER_ARENA * extra_arenas();
}

/* Gaps split VMAs on purpose, and a fork joins them again. Any that cannot be joined has leaked. */
static void close_gaps(void)
{
	pid_t child = fork();

	if (!child)
		_exit(0);
	join_child(child);
}

static long extra_kib(void)
{
	return process_status("RssAnon") - journal()->anonymous_kib;
}

static long extra_threads(void)
{
	return process_status("Threads") - WORKERS;
}

static long extra_descriptors(void)
{
	return (long)count_descriptors() - (long)host_descriptors;
}

/* Beyond what is kept, only the anchors are held now. */
static long extra_pinned_bytes(void)
{
	long extra = (long)pinned_bytes() - (long)stats_of(soak.pins.cache).bytes;

	for (unsigned i = 0; i < WORKERS * ANCHORS; i++)
		extra -= (long)soak.workers[i / ANCHORS].anchors[i % ANCHORS].region->len;
	return extra;
}

static long bytes_over_limit(void)
{
	return (long)stats_of(soak.pins.cache).bytes - (long)(KEPT_PAGES * soak.page);
}

void check_bounds(void)
{
	if (soak.side == PLAIN) {
		journal()->vmas = count_vmas();
		journal()->arenas = count_arenas();
		journal()->anonymous_kib = process_status("RssAnon");
		return;
	}
	check_bound("descriptors than the host's", extra_descriptors, EXTRA_DESCRIPTORS);
	check_bound("bytes kept than the limit", bytes_over_limit, 0);
	check_bound("bytes pinned than are kept or held", extra_pinned_bytes, 0);
	/* A sanitizer has threads, mappings and shadow memory of its own. */
	if (sanitized)
		return;
	check_bound("threads than the host's", extra_threads, EXTRA_THREADS);
	close_gaps();
	check_bound("arenas than with no cache", extra_arenas, EXTRA_ARENAS);
	check_bound("VMAs than with no cache", extra_vmas, EXTRA_VMAS + SPARE_STACK_VMAS);
	check_bound("KiB than with no cache", extra_kib, EXTRA_KIB);
}

void check_close(void)
{
	int err = regcache_close(soak.pins.cache);

	if (err || pinned_bytes())
		fail_check(soak.workers, CHECK_RECOVERY,
			   "the close gave %d, and left %zu bytes pinned", err, pinned_bytes());
	assert_int_equal(regcache_monitor_close(soak.tagged), 0);
	check_bound("descriptors than the host's after the close", extra_descriptors, 0);
}
