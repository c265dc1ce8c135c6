/* SPDX-License-Identifier: BSD-2-Clause */
#include "rig.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATIENCE_MS 60000

struct exported {
	int fd; /* -1 if the range has no dmabuf */
	uint64_t offset;
};

struct trade {
	struct rig *rig;
	void *(*allocate)(size_t len);
	void (*release)(void *ptr);
	atomic_int stale;
};

static int reg(void *ctx, const struct regcache_request *req, struct regcache_region *region)
{
	struct exported *exported = regcache_region_data(region);
	struct rig *rig = ctx;
	void (*during)(void) = atomic_exchange(&rig->during_reg, NULL);

	if (regcache_export_dmabuf(req->memory, region->addr, region->len, &exported->fd,
				   &exported->offset))
		exported->fd = -1;
	if (during)
		during();
	region->rkey = ++rig->regs;
	return 0;
}

static int dereg(void *ctx, struct regcache_region *region)
{
	const struct exported *exported = regcache_region_data(region);
	struct rig *rig = ctx;

	if (exported->fd >= 0 && close(exported->fd))
		abort();
	rig->deregs++;
	return 0;
}

void rig_open(struct rig *rig, uint32_t flags)
{
	const struct regcache_backend backend = {
		.size = sizeof(backend),
		.ctx = rig,
		.reg = reg,
		.dereg = dereg,
		.data_size = sizeof(struct exported),
		.flags = REGCACHE_BACKEND_ANY_THREAD,
	};
	const struct regcache_config config = { .size = sizeof(config), .flags = flags };

	rig->regs = rig->deregs = 0;
	assert_int_equal(regcache_open(&backend, &config, &rig->cache), 0);
	assert_int_equal(regcache_monitor_attach(rig->cache, REGCACHE_MEMORY_KIND(rig->memory),
						 rig->monitor),
			 0);
}

void rig_close(struct rig *rig)
{
	assert_int_equal(regcache_close(rig->cache), 0);
	assert_int_equal(rig->regs, rig->deregs);
}

int rig_get(struct rig *rig, const void *addr, size_t len, const struct regcache_region **region)
{
	const struct regcache_request req = {
		.size = sizeof(req),
		.addr = (uintptr_t)addr,
		.len = len,
		.access = REGCACHE_REMOTE_READ,
		.memory = rig->memory,
	};

	return regcache_get_ex(rig->cache, &req, region);
}

uint64_t key_of(struct rig *rig, const void *addr, size_t len)
{
	const struct regcache_region *region;
	uint64_t key;

	assert_int_equal(rig_get(rig, addr, len, &region), 0);
	key = region->rkey;
	regcache_put(rig->cache, region);
	return key;
}

uint64_t kept_key_of(struct rig *rig, const void *addr, size_t len)
{
	uint64_t key = key_of(rig, addr, len);

	assert_int_equal(key_of(rig, addr, len), key);
	return key;
}

void assert_unkept(struct rig *rig, const void *addr, size_t len)
{
	uint64_t before = stats_of(rig->cache).unwatched_refused, key = key_of(rig, addr, len);

	assert_int_not_equal(key_of(rig, addr, len), key);
	assert_int_equal(stats_of(rig->cache).unwatched_refused - before, 2);
}

static bool shows_new_bytes(void *addr, int fd, uint64_t offset)
{
	static _Atomic uint64_t stamps;
	uint64_t stamp = ++stamps, seen = 0;

	memcpy(addr, &stamp, sizeof(stamp));
	return pread(fd, &seen, sizeof(seen), (off_t)offset) == sizeof(seen) && seen == stamp;
}

bool has_the_pages(struct rig *rig, void *addr, size_t len)
{
	const struct regcache_region *region;
	const struct exported *exported;
	bool has;

	if (rig_get(rig, addr, len, &region))
		return false;
	exported = regcache_region_data(region);
	has = shows_new_bytes(addr, exported->fd,
			      exported->offset + ((uintptr_t)addr - region->addr));
	regcache_put(rig->cache, region);
	return has;
}

void await_deregs(struct rig *rig, unsigned long count)
{
	for (int ms = 0; rig->deregs < count && ms < PATIENCE_MS; ms++)
		usleep(1000);
	assert_int_equal(rig->deregs, count);
}

uint32_t memory_of(const void *addr)
{
	uint32_t memory = UINT32_MAX;

	assert_int_equal(regcache_memory_of(addr, &memory), 0);
	return memory;
}

uint64_t checked_export(uint32_t memory, char *addr, size_t len)
{
	const size_t last = len - sizeof(uint64_t);
	uint64_t offset;
	int fd;

	assert_int_equal(regcache_export_dmabuf(memory, (uintptr_t)addr, len, &fd, &offset), 0);
	assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
	assert_true(shows_new_bytes(addr, fd, offset));
	assert_true(shows_new_bytes(addr + last, fd, offset + last));
	assert_int_equal(close(fd), 0);
	return offset;
}

int refused_export(uint32_t memory, const void *addr, size_t len)
{
	uint64_t offset = 7;
	int fd = -7, err = regcache_export_dmabuf(memory, (uintptr_t)addr, len, &fd, &offset);

	assert_int_equal(fd, -7);
	assert_int_equal(offset, 7);
	return err;
}

static void *trade_on(void *arg)
{
	static const size_t sizes[] = { 2 * MIB, 4 * MIB, 2 * MIB, 5000 };
	struct trade *trade = arg;

	for (size_t round = 0; round < 200; round++) {
		size_t len = sizes[round % COUNT(sizes)];
		char *ptr = trade->allocate(len);

		trade->stale += !has_the_pages(trade->rig, ptr + len / 2, len / 2);
		trade->stale += !has_the_pages(trade->rig, ptr, len);
		trade->stale += !has_the_pages(trade->rig, ptr + 64, 8);
		trade->release(ptr);
	}
	return NULL;
}

void trade_addresses(struct rig *rig, void *(*allocate)(size_t len), void (*release)(void *ptr))
{
	struct trade trade = { rig, allocate, release, 0 };
	pthread_t threads[4];

	for (size_t i = 0; i < COUNT(threads); i++)
		assert_int_equal(pthread_create(&threads[i], NULL, trade_on, &trade), 0);
	for (size_t i = 0; i < COUNT(threads); i++)
		pthread_join(threads[i], NULL);
	assert_int_equal(trade.stale, 0);
	assert_true(stats_of(rig->cache).hits >= 500);
}

bool succeeds_in_child(int (*body)(void))
{
	int status = -1;
	pid_t child;

	fflush(NULL);
	child = fork();
	if (child == 0)
		exit(body());
	waitpid(child, &status, 0);
	if (status)
		fprintf(stderr, "a child ended with status %#x\n", status);
	return status == 0;
}
