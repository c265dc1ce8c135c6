/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Pinned I/O between malloc'd buffers that are reused, freed and reallocated, with the cache and
 * without. The program never tells the cache about a free(): the monitor has to notice.
 */
#include <errno.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <regcache.h>
#include <regcache/monitor.h>

#include "transport.h"

#define KIB ((size_t)1024)

/* At most 3 MiB are pinned, well inside the usual memlock limit of 8 MiB. */
enum {
	PAIRS = 6,
	TRANSFERS_PER_FREE = 50,
	DEFAULT_TRANSFERS = 10000,
	THROTTLED_TRANSFERS = 150,
	MAX_TRANSFERS = 100000000
};

struct pair {
	uint64_t *from, *to;
	size_t len;
};

/* One side of the comparison. */
struct run {
	struct transport *transport;
	struct regcache *cache;
	struct pair pairs[PAIRS];
	double registering, moving; /* seconds */
	uint64_t bytes, wrong;
};

static void check(int err, const char *what)
{
	if (!err)
		return;
	fprintf(stderr, "demo: %s: %s\n", what, strerror(-err));
	if (err == -ENOMEM)
		fprintf(stderr, "demo: it pins up to 3 MiB; is `ulimit -l` lower?\n");
	exit(EXIT_FAILURE);
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void print_error(void *arg, int level, const char *message)
{
	(void)arg;
	if (level == REGCACHE_LOG_ERROR)
		fprintf(stderr, "regcache: %s\n", message);
}

/* `monitor` NULL is the default one. The transport's error is returned; others are fatal. */
static int run_open(struct run *run, bool pinned, struct regcache_monitor *monitor)
{
	struct regcache_backend backend = { .size = sizeof(backend) };
	struct regcache_config config = {
		.size = sizeof(config),
		.name = "demo",
		.max_bytes = 2560 * KIB,
		.monitor = monitor,
		.log = print_error,
	};
	int err = transport_open(pinned, &backend, &run->transport);

	if (!err)
		check(regcache_open(&backend, &config, &run->cache), "regcache_open");
	return err;
}

static void run_close(struct run *run)
{
	check(regcache_close(run->cache), "regcache_close");
	transport_close(run->transport);
	for (size_t i = 0; i < PAIRS; i++) {
		free(run->pairs[i].from);
		free(run->pairs[i].to);
	}
}

/* This is all that using the cache takes: a get before the I/O, and a put after it. */
static void transfer(struct run *run, const struct pair *pair)
{
	const struct regcache_region *from, *to;
	double start = now(), registered, moved;

	check(regcache_get(run->cache, pair->from, pair->len, 0, &from), "regcache_get");
	check(regcache_get(run->cache, pair->to, pair->len, REGCACHE_LOCAL_WRITE, &to),
	      "regcache_get");
	registered = now();
	check(transport_send(run->transport, from, pair->from, pair->len), "sending");
	check(transport_receive(run->transport, to, pair->to, pair->len), "receiving");
	moved = now();
	regcache_put(run->cache, from);
	regcache_put(run->cache, to);

	run->registering += (registered - start) + (now() - moved);
	run->moving += moved - registered;
	run->bytes += pair->len;
}

/* New buffers mostly come back at the old addresses, with other pages behind them. */
static void renew(struct pair *pair, size_t generation)
{
	static const size_t lens[] = { 256 * KIB, 64 * KIB, 256 * KIB, 128 * KIB, 192 * KIB };

	pair->len = lens[generation % (sizeof(lens) / sizeof(lens[0]))];
	free(pair->from);
	pair->from = malloc(pair->len);
	if (generation % 2) {
		pair->to = realloc(pair->to, pair->len);
	} else {
		free(pair->to);
		pair->to = malloc(pair->len);
	}
	check(pair->from && pair->to ? 0 : -ENOMEM, "malloc");
}

/* No two transfers send the same word, so bytes left from an earlier one do not pass. */
static void step(struct run *run, size_t number)
{
	size_t generation = number / TRANSFERS_PER_FREE;
	struct pair *pair = &run->pairs[number % PAIRS];

	if (number % TRANSFERS_PER_FREE == 0)
		renew(&run->pairs[generation % PAIRS], generation);
	if (!pair->from)
		renew(pair, number);
	for (size_t i = 0; i < pair->len / sizeof(uint64_t); i++)
		pair->from[i] = (uint64_t)(number + 1) << 32 | i;
	transfer(run, pair);
	if (memcmp(pair->from, pair->to, pair->len) != 0)
		run->wrong++;
}

static void print_monitor(struct regcache *cache)
{
	struct regcache_monitor_info info = { .size = sizeof(info) };

	check(regcache_monitor_query(regcache_monitor_of(cache), &info), "regcache_monitor_query");
	printf("Monitor: %s%s%s%s%s%s\n", info.name,
	       info.live & REGCACHE_MECHANISM_HOOKS ? ", with libc hooks" : "",
	       info.live & REGCACHE_MECHANISM_RELOC ? ", with GOT hooks" : "",
	       info.live & REGCACHE_MECHANISM_UFFD ? ", with userfaultfd" : "",
	       info.live & REGCACHE_MECHANISM_PROBE ? ", asking the kernel at each hit" : "",
	       info.live ? "" : ", which keeps nothing");
	if (info.reason[0])
		printf("         %s\n", info.reason);
}

static void print_run(const char *name, const struct run *run)
{
	struct regcache_stats stats = { .size = sizeof(stats) };

	check(regcache_read_stats(run->cache, &stats), "regcache_read_stats");
	printf("%-10s %10.1f ms %10.1f ms %9.1f%% %13" PRIu64 " %9" PRIu64 " %6" PRIu64 "\n", name,
	       run->registering * 1e3, (run->registering + run->moving) * 1e3,
	       100.0 * (double)stats.hits / (double)(stats.hits + stats.misses),
	       stats.invalidations, stats.unwatched, run->wrong);
}

static void print_results(const struct run *plain, const struct run *cached, bool pinned)
{
	printf("\n%-10s %13s %13s %10s %13s %9s %6s\n", "", "registering", "with the I/O",
	       "hit rate", "invalidations", "not kept", "wrong");
	print_run("no cache", plain);
	print_run("regcache", cached);
	printf("\n");
	if (plain->wrong || cached->wrong) {
		printf("FAILED: some transfers delivered the wrong bytes.\n");
		return;
	}
	if (pinned)
		printf("With the cache, registering ran at %.1fx the speed, and transfers at %.2fx.\n",
		       plain->registering / cached->registering,
		       (plain->registering + plain->moving) /
			       (cached->registering + cached->moving));
	printf("Every byte was right: %" PRIu64 " MiB checked.\n",
	       (plain->bytes + cached->bytes) >> 20);
}

static size_t parse_transfers(int argc, char **argv)
{
	char *end;
	long count;

	if (argc == 1)
		return DEFAULT_TRANSFERS;
	count = strtol(argv[1], &end, 10);
	if (argc > 2 || *end || count < 1 || count > MAX_TRANSFERS) {
		fprintf(stderr, "usage: %s [TRANSFERS], from 1 to %d\n", argv[0], MAX_TRANSFERS);
		exit(2);
	}
	return (size_t)count;
}

int main(int argc, char **argv)
{
	size_t transfers = parse_transfers(argc, argv);
	struct run plain = { 0 }, cached = { 0 };
	struct regcache_monitor *none;
	bool pinned = true;
	int err;

#ifdef M_MMAP_THRESHOLD
	/* Left alone, glibc soon stops returning memory, and a stale cache would go unnoticed. */
	mallopt(M_MMAP_THRESHOLD, 128 * KIB);
#endif
	err = run_open(&cached, pinned, NULL);
	if (err) {
		printf("io_uring is not available here (%s), so this runs on shm keys.\n"
		       "They pin nothing: expect the same hit rate, but no time saved.\n",
		       strerror(-err));
		pinned = false;
		check(run_open(&cached, pinned, NULL), "opening the transport");
	}
	/* The monitor "none" keeps nothing: each get registers, and each put deregisters. */
	check(regcache_monitor_open("none", &none), "regcache_monitor_open");
	check(run_open(&plain, pinned, none), "opening the transport");
	if (transport_is_throttled(plain.transport)) {
		printf("This kernel counts an unpinned buffer against `ulimit -l` for another second,\n"
		       "and that wait is most of the times below. Raise the limit for true ones.\n");
		if (argc == 1)
			transfers = THROTTLED_TRANSFERS;
	}

	printf("%zu transfers of 64 to 256 KiB %s, between %d malloc'd buffers.\n"
	       "Two of the buffers are freed or reallocated every %d transfers.\n",
	       transfers, pinned ? "through io_uring's pinned buffers" : "with shm keys", 2 * PAIRS,
	       TRANSFERS_PER_FREE);
	print_monitor(cached.cache);
	fflush(stdout);

	/* In turn, so that whatever else the machine is doing slows both alike. */
	for (size_t first = 0; first < transfers; first += TRANSFERS_PER_FREE) {
		for (size_t i = first; i < transfers && i < first + TRANSFERS_PER_FREE; i++)
			step(&plain, i);
		for (size_t i = first; i < transfers && i < first + TRANSFERS_PER_FREE; i++)
			step(&cached, i);
	}
	print_results(&plain, &cached, pinned);

	run_close(&plain);
	run_close(&cached);
	check(regcache_monitor_close(none), "regcache_monitor_close");
	return plain.wrong || cached.wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
