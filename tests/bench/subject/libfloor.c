/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A yardstick, not a usable cache: a two-level table from page to region, one hold for each
 * thread, and eviction in order of arrival. It has no monitor, rights, overlaps or statistics.
 */
#include "subject/floor.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

enum {
	PAGE_BITS = 12,
	LEVEL_BITS = 18,
	LEVEL_SIZE = 1 << LEVEL_BITS,
	MAX_REGIONS = 1 << 21,
	MAX_THREADS = 1 << 16,
};

/* A region's number. Number 0 covers nothing. */
typedef _Atomic uint32_t cell;

static _Atomic(cell *) leaves[LEVEL_SIZE];
static struct floor_region regions[MAX_REGIONS + 1];
static _Thread_local _Alignas(64) cell held __attribute__((tls_model("initial-exec")));
static _Thread_local bool enrolled __attribute__((tls_model("initial-exec")));

static struct {
	_Alignas(64) pthread_mutex_t lock;
	uint64_t (*reg)(void *addr, size_t len);
	void (*dereg)(uint64_t key);
	uint32_t limit, last, threads;
	cell *holds[MAX_THREADS];
} slow = { .lock = PTHREAD_MUTEX_INITIALIZER };

int floor_open(size_t limit, uint64_t (*reg)(void *addr, size_t len), void (*dereg)(uint64_t key))
{
	slow.limit = limit ? (uint32_t)limit : MAX_REGIONS;
	slow.reg = reg;
	slow.dereg = dereg;
	return limit > MAX_REGIONS ? -EINVAL : 0;
}

static inline _Atomic(cell *) *leaf_of(uintptr_t addr)
{
	return &leaves[(addr >> (PAGE_BITS + LEVEL_BITS)) % LEVEL_SIZE];
}

static inline bool try_hit(uintptr_t addr, size_t len, handle *region)
{
	cell *leaf = *leaf_of(addr), *entry;
	uint32_t number;

	if (unlikely(!leaf))
		return false;
	entry = &leaf[(addr >> PAGE_BITS) % LEVEL_SIZE];
	number = *entry;
	if (unlikely(!number))
		return false;
	held = number;
	if (unlikely(*entry != number || addr + len > regions[number].end))
		return false;
	*region = &regions[number];
	return true;
}

static int set_pages(const struct floor_region *region, uint32_t number)
{
	for (uintptr_t addr = region->start; addr < region->end; addr += 1 << PAGE_BITS) {
		cell *leaf = *leaf_of(addr);

		if (!leaf) {
			leaf = mmap(NULL, LEVEL_SIZE * sizeof(cell), PROT_READ | PROT_WRITE,
				    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
			if (leaf == MAP_FAILED)
				return -ENOMEM;
			*leaf_of(addr) = leaf;
		}
		/* Pairs with the loads of `entry` in try_hit(). */
		atomic_store_explicit(&leaf[(addr >> PAGE_BITS) % LEVEL_SIZE], number,
				      memory_order_release);
	}
	return 0;
}

static bool evict(uint32_t number)
{
	set_pages(&regions[number], 0);
	atomic_thread_fence(memory_order_seq_cst);
	for (uint32_t i = 0; i < slow.threads; i++) {
		if (*slow.holds[i] == number) {
			set_pages(&regions[number], number);
			return false;
		}
	}
	slow.dereg(regions[number].key);
	return true;
}

static int miss(uintptr_t addr, size_t len, handle *out)
{
	const uintptr_t mask = (1 << PAGE_BITS) - 1;
	struct floor_region *region;

	if (!enrolled) {
		if (slow.threads == MAX_THREADS)
			return -EAGAIN;
		slow.holds[slow.threads++] = &held;
		enrolled = true;
	}
	if (try_hit(addr, len, out))
		return 0;
	do {
		slow.last = slow.last == slow.limit ? 1 : slow.last + 1;
		region = &regions[slow.last];
	} while (region->end && !evict(slow.last));
	region->start = addr & ~mask;
	region->end = (addr + len + mask) & ~mask;
	region->key = slow.reg((void *)region->start, region->end - region->start);
	/* evict() reads it under the lock, which orders it. */
	atomic_store_explicit(&held, slow.last, memory_order_relaxed);
	*out = region;
	return set_pages(region, slow.last);
}

static __attribute__((noinline)) int miss_locked(uintptr_t addr, size_t len, handle *region)
{
	int err;

	pthread_mutex_lock(&slow.lock);
	err = miss(addr, len, region);
	pthread_mutex_unlock(&slow.lock);
	return err;
}

int floor_get(uintptr_t addr, size_t len, handle *region)
{
	if (unlikely(!enrolled || !try_hit(addr, len, region)))
		return miss_locked(addr, len, region);
	return 0;
}

void floor_put(handle region)
{
	(void)region;
	/* Pairs with the load of the hold in evict(). */
	atomic_store_explicit(&held, 0, memory_order_release);
}
