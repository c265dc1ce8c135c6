/* SPDX-License-Identifier: BSD-2-Clause */
/* A cache and some pages, for each test of a backend. */
#ifndef FIXTURE_H
#define FIXTURE_H

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

#define PAGES 1024
#define TEST(name) cmocka_unit_test_setup_teardown(name, fixture_setup, fixture_teardown)
#define CASE(name) static void name(void **state __attribute__((unused)))

static struct regcache_backend backend;
static struct regcache *cache;
static char *pages;

static inline char *page(size_t index)
{
	return pages + index * page_size();
}

static inline void close_cache(void)
{
	struct regcache *closing = cache;

	cache = NULL;
	if (closing)
		assert_int_equal(regcache_close(closing), 0);
}

static inline int fixture_setup(void **state)
{
	(void)state;
	backend = (struct regcache_backend){ .size = sizeof(backend) };
	pages = map_fenced(PAGES * page_size());
	return 0;
}

static inline int fixture_teardown(void **state)
{
	(void)state;
	close_cache();
	unmap_fenced(pages, PAGES * page_size());
	return 0;
}

static inline void open_cache(void)
{
	assert_int_equal(regcache_open(&backend, NULL, &cache), 0);
}

static inline const struct regcache_region *get_page(size_t index, uint32_t access)
{
	const struct regcache_region *region;

	assert_int_equal(regcache_get(cache, page(index), page_size(), access, &region), 0);
	return region;
}

/* The result of a get, which is put at once if it worked. */
static inline int try_get(const void *addr, size_t len, uint32_t access)
{
	const struct regcache_region *region;
	int err = regcache_get(cache, addr, len, access, &region);

	if (!err)
		regcache_put(cache, region);
	return err;
}

/* The same, for the check of a key. */
static inline int try_key(uint64_t rkey, const void *addr, size_t len, uint32_t access)
{
	const struct regcache_region *region;
	int err = regcache_get_key(cache, rkey, (uintptr_t)addr, len, access, &region);

	if (!err)
		regcache_put(cache, region);
	return err;
}

/* Each thread gets its number, and returns NULL or what went wrong. */
static inline void run_threads(size_t count, void *(*work)(void *))
{
	pthread_t threads[count];
	void *problem = NULL, *result;

	for (size_t i = 0; i < count; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, work, (void *)i), 0);
	for (size_t i = 0; i < count; i++) {
		assert_int_equal(pthread_join(threads[i], &result), 0);
		problem = result ? result : problem;
	}
	if (problem)
		fail_msg("%s", (const char *)problem);
}

static inline void skip_under_tsan(const char *reason)
{
	(void)reason;
#ifdef __SANITIZE_THREAD__
	skip_because(reason);
#endif
}

static inline pid_t start_child(int (*work)(void))
{
	pid_t child;

	skip_under_tsan("TSan allows the child of a threaded process no threads");
	child = fork();
	assert_true(child >= 0);
	if (!child) {
		signal(SIGSEGV, SIG_DFL); /* cmocka's handler would go on to the next test */
		alarm(60);
		_exit(work());
	}
	return child;
}

static inline void assert_child_succeeds(pid_t child)
{
	int status;

	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

#endif
