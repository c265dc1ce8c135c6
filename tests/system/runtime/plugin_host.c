/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * plugin_host kept|any PLUGIN...
 *
 * Loads the plugins together, checks that each one's cache is right, and unloads them, in each
 * order in turn. With `kept`, each must also keep buffers that the others have not asked for.
 * It is not linked with regcache, so that dlclose() drops the last reference to it.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check/call.h"
#include "check/oracle.h"
#include "plugin.h"

#define MOST_PLUGINS 3
#define CHECK(condition) ((condition) ? (void)0 : fail(#condition, __LINE__))

static struct loaded {
	void *handle;
	const struct plugin *calls;
	struct regcache *cache;
	char *own;
} loaded[MOST_PLUGINS];

static struct rgc_oracle *oracle;
static size_t page;
static bool must_keep;
static pthread_barrier_t barrier;

static _Noreturn void fail(const char *condition, int line)
{
	const char *error = dlerror();

	fprintf(stderr, "plugin_host.c:%d: %s is false. %s\n", line, condition, error ? error : "");
	_exit(1);
}

/* A pipe does not pin, so a page that a fork shared would be copied at our next write. */
static char *map_page(char *buf)
{
	CHECK(rgc_map_at(RGC_VIA_ASM, buf, page, RGC_MAP_FIXED_NOREPLACE) == 0);
	CHECK(rgc_advise(RGC_VIA_ASM, buf, page, MADV_DONTFORK) == 0);
	return buf;
}

static void replace(char *buf)
{
	CHECK(munmap(buf, page) == 0);
	map_page(buf);
}

/* Returns whether it was a hit. */
static bool transfer(struct loaded *one, char *buf)
{
	struct regcache_stats before = { .size = sizeof(before) }, after = before;
	const struct regcache_region *region;
	static uint64_t stamp;

	rgc_stamp(buf, page, ++stamp);
	one->calls->read_stats(one->cache, &before);
	CHECK(one->calls->get(one->cache, buf, page, 0, &region) == 0);
	CHECK(rgc_shows_stamp(oracle, region, buf, page, stamp) == 1);
	one->calls->put(one->cache, region);
	one->calls->read_stats(one->cache, &after);
	return after.hits > before.hits;
}

static void exercise(char *common)
{
	for (int round = 0; round < 3; round++) {
		for (struct loaded *one = loaded; one < loaded + MOST_PLUGINS; one++) {
			if (!one->handle)
				continue;
			transfer(one, common);
			transfer(one, common);
			transfer(one, one->own);
			CHECK(transfer(one, one->own) || !must_keep);
			replace(one->own);
			transfer(one, one->own);
		}
		replace(common);
	}
}

static void load(struct loaded *one, const char *path)
{
	one->handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	CHECK(one->handle);
	one->calls = dlsym(one->handle, "plugin");
	CHECK(one->calls);
	CHECK(one->calls->open(&oracle->backend, NULL, &one->cache) == 0);
	one->own = map_page(rgc_quiet_address());
}

/* It uses a cache, and exits after the unload: that is when its thread-exit callbacks run. */
static void *outlive(void *plugin)
{
	struct loaded *one = plugin;

	transfer(one, one->own);
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	return NULL;
}

static void unload(struct loaded *one)
{
	pthread_t thread;
	int status;
	pid_t pid;

	CHECK(pthread_create(&thread, NULL, outlive, one) == 0);
	pthread_barrier_wait(&barrier);
	CHECK(one->calls->close(one->cache) == 0);
	CHECK(dlclose(one->handle) == 0);
	one->handle = NULL;
	pthread_barrier_wait(&barrier);
	pthread_join(thread, NULL);

	/* Hooks, the monitor's thread and fork handlers all get their chance to run. */
	replace(one->own);
	pid = fork();
	if (pid == 0)
		_exit(munmap(one->own, page));
	CHECK(waitpid(pid, &status, 0) == pid && status == 0);
}

int main(int argc, char **argv)
{
	int count = argc - 2;
	char *common;

	CHECK(count >= 1 && count <= MOST_PLUGINS);
	CHECK(!dlsym(RTLD_DEFAULT, "regcache_open"));
	must_keep = strcmp(argv[1], "kept") == 0;
	page = (size_t)sysconf(_SC_PAGESIZE);
	CHECK(rgc_oracle_pipe(&oracle) == 0);
	pthread_barrier_init(&barrier, NULL, 2);
	/* An emulator has now translated munmap(), and may never see it patched. */
	common = map_page(rgc_quiet_address());
	replace(common);

	for (int first = 0; first <= count; first++) {
		for (int i = 0; i < count; i++) {
			load(&loaded[i], argv[2 + i]);
			exercise(common);
		}
		for (int i = 0; i < count; i++) {
			unload(&loaded[(first + i) % count]);
			exercise(common);
		}
	}
	oracle->free(oracle);
	return 0;
}
