// SPDX-License-Identifier: BSD-2-Clause
/*
 * A program that links libregcache, for regcache-run to report on. It does what its arguments say,
 * in their order, with a backend that pins nothing.
 *
 *   name NAME     of the next cache, which opens when it is needed
 *   loop N LAPS   N buffers in turn
 *   mixed N GETS  N buffers at random, with holds, page changes, shared memory and private gets
 *   churn GETS    one buffer, discarded after every second get
 *   shared GETS   one shared mapping
 *   device GETS   memory whose monitor tells of no change, and finds it new at every third get
 *   threads GETS  two threads, each with 16 buffers
 *   full N        the device takes only so many regions
 *   limit N       the backend says so too
 *   stuck         from now on, reading the statistics never returns
 *   alone         checks that no other thread runs
 *   close, suspend, fork, raw_close, stop, pause, exec, _exit
 */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <regcache/monitor.h>

#include "support.h"

#define LEN (64 * KIB)
#define HOLDS 4

static const char *name = "workload";
static struct regcache *opened;
static atomic_long live;
static long most_live = INT32_MAX;
static size_t max_regions;
static atomic_bool stuck;
static __typeof__(regcache_read_stats) *real_read_stats;

static void must(bool done)
{
	if (!done)
		abort();
}

static int reg(void *ctx, const struct regcache_request *req, struct regcache_region *region)
{
	(void)req;
	(void)region;
	must(ctx == &live);
	if (live >= most_live)
		return -ENOMEM;
	live++;
	return 0;
}

static int dereg(void *ctx, struct regcache_region *region)
{
	(void)region;
	must(ctx == &live);
	live--;
	return 0;
}

static void say_closed(void *ctx)
{
	must(ctx == &live);
	puts("closed");
}

static struct regcache *cache(void)
{
	const struct regcache_backend backend = { .size = sizeof(backend),
						  .ctx = &live,
						  .reg = reg,
						  .dereg = dereg,
						  .close = say_closed,
						  .max_regions = max_regions };
	const struct regcache_config config = { .size = sizeof(config), .name = name };

	must(opened || !regcache_open(&backend, &config, &opened));
	return opened;
}

static char *map(void *at, size_t len, int flags)
{
	char *area = mmap(at, len, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);

	must(area != MAP_FAILED);
	return area;
}

static const struct regcache_region *get(const char *buf, uint32_t flags, uint32_t memory)
{
	const struct regcache_request req = { .size = sizeof(req),
					      .addr = (uintptr_t)buf,
					      .len = LEN,
					      .flags = flags,
					      .memory = memory };
	const struct regcache_region *region;

	must(!(flags || memory ? regcache_get_ex(cache(), &req, &region)
			       : regcache_get(cache(), buf, LEN, 0, &region)));
	return region;
}

static void use(const char *buf)
{
	regcache_put(cache(), get(buf, 0, 0));
}

static void loop(size_t count, size_t laps)
{
	char *area = map(NULL, count * LEN, MAP_PRIVATE);

	for (size_t i = 0; i < count * laps; i++)
		use(area + i % count * LEN);
}

static void mixed(size_t count, size_t gets)
{
	char *area = map(NULL, count * LEN, MAP_PRIVATE), *shared = map(NULL, LEN, MAP_SHARED);
	const struct regcache_region *held[HOLDS] = { 0 };
	uint64_t random = 1;

	for (size_t i = 0; i < gets; i++) {
		/* The lower buffers are the more popular. */
		const size_t among = 1 + next_random(&random) % count;
		char *buf = area + next_random(&random) % among * LEN;
		const uint64_t roll = next_random(&random) % 100;

		if (roll == 0)
			must(!madvise(buf, LEN, MADV_DONTNEED));
		else if (roll == 1)
			map(buf, LEN, MAP_PRIVATE | MAP_FIXED);
		else if (roll == 2)
			regcache_invalidate(cache(), 0, (uintptr_t)buf, LEN);
		else if (roll == 3)
			regcache_flush(cache(), REGCACHE_FLUSH_OLDEST);
		if (roll == 4 && held[i % HOLDS])
			regcache_retire(cache(), held[i % HOLDS]);
		else
			regcache_put(cache(), held[i % HOLDS]);
		held[i % HOLDS] =
			get(roll == 5 ? shared : buf, roll == 6 ? REGCACHE_GET_PRIVATE : 0, 0);
	}
	for (size_t i = 0; i < HOLDS; i++)
		regcache_put(cache(), held[i]);
}

static void reuse(size_t gets, int flags)
{
	char *buf = map(NULL, LEN, flags);

	for (size_t i = 0; i < gets; i++) {
		use(buf);
		must(flags == MAP_SHARED || i % 2 == 0 || !madvise(buf, LEN, MADV_DONTNEED));
	}
}

static int is_valid(void *ctx, uintptr_t addr, size_t len, uint64_t token)
{
	(void)addr;
	(void)len;
	(void)token;
	return *(const size_t *)ctx % 3 != 0;
}

static void use_device(size_t gets)
{
	static size_t done;
	static struct regcache_monitor *monitor;
	const struct regcache_monitor_ops ops = { .size = sizeof(ops),
						  .ctx = &done,
						  .valid = is_valid };

	must(!regcache_monitor_create(&ops, &monitor));
	must(!regcache_monitor_attach(cache(), REGCACHE_MEMORY_CUDA, monitor));
	for (; done < gets; done++)
		regcache_put(cache(), get((char *)GIB, 0, REGCACHE_MEMORY_CUDA));
}

static void *run_thread(void *gets)
{
	loop(16, (size_t)gets / 16);
	return NULL;
}

static void use_threads(size_t gets)
{
	pthread_t thread;

	cache();
	must(!pthread_create(&thread, NULL, run_thread, (void *)gets));
	run_thread((void *)gets);
	must(!pthread_join(thread, NULL));
}

/* The child does the rest, with caches of its own. */
static void fork_and_wait(void)
{
	int status;

	if (!fork()) {
		opened = NULL;
		return;
	}
	must(wait(&status) > 0 && !status);
	exit(0);
}

/* As it would if exit() were called by a signal handler that had interrupted the lock's holder. */
int regcache_read_stats(struct regcache *of, struct regcache_stats *stats)
{
	while (stuck)
		pause();
	return real_read_stats(of, stats);
}

static void close_after_raw_fork(void)
{
	int status;

	if (!syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0))
		_exit(regcache_close(cache()) != 0);
	must(wait(&status) > 0 && !status);
}

/* A thread that has been joined may be listed a moment longer. */
static void check_alone(void)
{
	for (int tries = 0; unshare(CLONE_THREAD); tries++)
		must(tries < 100 && !usleep(1000 * (unsigned)tries));
}

static size_t number(char ***word)
{
	must(*++*word);
	return strtoul(**word, NULL, 10);
}

static void act(char ***word)
{
	const char *verb = **word;

	if (!strcmp(verb, "name")) {
		name = *++*word;
	} else if (!strcmp(verb, "loop") || !strcmp(verb, "mixed")) {
		const size_t count = number(word);

		(*verb == 'l' ? loop : mixed)(count, number(word));
	} else if (!strcmp(verb, "churn") || !strcmp(verb, "shared")) {
		reuse(number(word), *verb == 'c' ? MAP_PRIVATE : MAP_SHARED);
	} else if (!strcmp(verb, "device")) {
		use_device(number(word));
	} else if (!strcmp(verb, "threads")) {
		use_threads(number(word));
	} else if (!strcmp(verb, "full")) {
		most_live = (long)number(word);
	} else if (!strcmp(verb, "close")) {
		must(!regcache_close(cache()));
		opened = NULL;
	} else if (!strcmp(verb, "fork")) {
		fork_and_wait();
	} else if (!strcmp(verb, "pause")) {
		pause();
	} else if (!strcmp(verb, "limit")) {
		max_regions = number(word);
	} else if (!strcmp(verb, "stuck")) {
		stuck = true;
	} else if (!strcmp(verb, "alone")) {
		check_alone();
	} else if (!strcmp(verb, "suspend")) {
		must(!regcache_suspend());
	} else if (!strcmp(verb, "raw_close")) {
		close_after_raw_fork();
	} else if (!strcmp(verb, "stop")) {
		raise(SIGSTOP);
	} else if (!strcmp(verb, "exec")) {
		must(execv("/proc/self/exe", *word) == 0);
	} else {
		must(!strcmp(verb, "_exit"));
		_exit(0);
	}
}

int main(int argc, char **argv)
{
	(void)argc;
	real_read_stats = dlsym(RTLD_NEXT, "regcache_read_stats");
	setbuf(stdout, NULL);
	for (char **word = argv + 1; *word; word++)
		act(&word);
	return 0;
}
