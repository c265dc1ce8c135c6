/* SPDX-License-Identifier: BSD-2-Clause */
#include "support.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <regcache/monitor.h>

bool in_scenario;

void skip_because(const char *reason)
{
	print_message("skipped: %s\n", reason);
	if (in_scenario) {
		fflush(NULL);
		_exit(EXIT_SKIPPED);
	}
	skip();
}

void skip_unless_ci(const char *reason)
{
	const char *ci = getenv("CI");

	if (ci && strcmp(ci, "true") == 0)
		fail_msg("CI must not skip: %s", reason);
	skip_because(reason);
}

size_t page_size(void)
{
	return (size_t)sysconf(_SC_PAGESIZE);
}

void *map_fenced(size_t len)
{
	char *base = mmap(NULL, len + 2 * page_size(), PROT_NONE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	assert_ptr_not_equal(base, MAP_FAILED);
	assert_int_equal(mprotect(base + page_size(), len, PROT_READ | PROT_WRITE), 0);
	return base + page_size();
}

void unmap_fenced(void *addr, size_t len)
{
	assert_int_equal(munmap((char *)addr - page_size(), len + 2 * page_size()), 0);
}

uint64_t next_random(uint64_t *state)
{
	*state ^= *state >> 12;
	*state ^= *state << 25;
	*state ^= *state >> 27;
	return *state * UINT64_C(0x2545f4914f6cdd1d);
}

static int count_reg(void *ctx, const struct regcache_request *req, struct regcache_region *region)
{
	struct counter *counter = ctx;

	(void)req;
	region->lkey = region->rkey = ++counter->regs;
	return 0;
}

static int count_dereg(void *ctx, struct regcache_region *region)
{
	struct counter *counter = ctx;

	(void)region;
	counter->deregs++;
	return 0;
}

static void count_close(void *ctx)
{
	struct counter *counter = ctx;

	counter->closes++;
}

struct regcache_backend counting_backend(struct counter *counter)
{
	return (struct regcache_backend){
		.size = sizeof(struct regcache_backend),
		.ctx = counter,
		.reg = count_reg,
		.dereg = count_dereg,
		.close = count_close,
	};
}

size_t count_descriptors(void)
{
	size_t entries;
	glob_t found;

	assert_int_equal(glob("/proc/self/fd/*", 0, NULL, &found), 0);
	entries = found.gl_pathc;
	globfree(&found);
	return entries;
}

bool linux_is_at_least(unsigned major, unsigned minor)
{
	struct utsname system;
	unsigned long found;
	char *dot;

	assert_int_equal(uname(&system), 0);
	found = strtoul(system.release, &dot, 10);
	return found > major || (found == major && strtoul(dot + 1, NULL, 10) >= minor);
}

bool kernel_has_quirk(uint64_t quirk)
{
	struct regcache_monitor_info info = { .size = sizeof(info) };

	assert_int_equal(regcache_monitor_try("auto", &info), 0);
	return info.quirks & quirk;
}
