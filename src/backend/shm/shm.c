/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Keys made in software. A range too wide to use up needs only a counter.
 *
 * A narrower one is dealt into lanes: of n lanes, lane i owns the keys i, i + n, i + 2n, ... and
 * lends one at a time, so live keys differ. A returned lane joins the back of a queue and lends
 * its next key when it reaches the front. A retired key thus waits for every other free lane,
 * once for each key of its own.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>

#include <regcache/pair.h>
#include <regcache/shm.h>

#include "backend/describe.h"

#define DEFAULT_FIRST_KEY (UINT64_C(1) << 32)
#define ENDLESS (UINT64_C(1) << 60) /* 36 years at a key a nanosecond */
#define MAX_LANES ((size_t)1 << 20)

/*
 * All zero is the initial state, and fork wipes it: a child's cache starts empty, and the child
 * must not inherit a lock that another thread held.
 */
struct lanes {
	pthread_mutex_t lock;
	size_t opened; /* lanes that have lent their first key */
	size_t front, waiting;
	uint64_t queue[]; /* each waiting lane's next key, less `first` */
};

struct shm_keys {
	uint64_t first, count;
	_Atomic uint64_t issued; /* without lanes */
	struct lanes *lanes;
	size_t lane_count;
};

static size_t lanes_size(const struct shm_keys *keys)
{
	return sizeof(struct lanes) + keys->lane_count * sizeof(uint64_t);
}

static int lanes_create(struct shm_keys *keys)
{
	void *map;
	int err;

	keys->lane_count = keys->count < MAX_LANES ? (size_t)keys->count : MAX_LANES;
	map = mmap(NULL, lanes_size(keys), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
		   0);
	if (map == MAP_FAILED)
		return -errno;
	if (madvise(map, lanes_size(keys), MADV_WIPEONFORK)) {
		err = -errno;
		munmap(map, lanes_size(keys));
		return err;
	}
	keys->lanes = map;
	return 0;
}

static int lanes_take(struct shm_keys *keys, uint64_t *offset)
{
	struct lanes *lanes = keys->lanes;
	int err = 0;

	pthread_mutex_lock(&lanes->lock);
	if (lanes->opened < keys->lane_count) {
		*offset = lanes->opened++;
	} else if (lanes->waiting) {
		*offset = lanes->queue[lanes->front];
		lanes->front = (lanes->front + 1) % keys->lane_count;
		lanes->waiting--;
	} else {
		err = -ENOSPC;
	}
	pthread_mutex_unlock(&lanes->lock);
	return err;
}

static void lanes_return(struct shm_keys *keys, uint64_t offset)
{
	struct lanes *lanes = keys->lanes;
	uint64_t next = offset + keys->lane_count;

	if (next >= keys->count)
		next = offset % keys->lane_count;
	pthread_mutex_lock(&lanes->lock);
	lanes->queue[(lanes->front + lanes->waiting++) % keys->lane_count] = next;
	pthread_mutex_unlock(&lanes->lock);
}

static bool is_ours(const struct shm_keys *keys, uint64_t key)
{
	return key - keys->first < keys->count;
}

static int shm_reg(void *ctx, const struct regcache_request *req, struct regcache_region *region)
{
	struct shm_keys *keys = ctx;
	uint64_t offset;

	if (req->flags & REGCACHE_PAIR_KEY_GIVEN) {
		/* We could give the same key to another region. */
		if (is_ours(keys, region->rkey))
			return -ENOKEY;
		region->lkey = region->rkey;
		return 0;
	}
	if (!keys->lanes)
		offset = atomic_fetch_add(&keys->issued, 1);
	else if (lanes_take(keys, &offset))
		return -ENOSPC;
	region->lkey = region->rkey = keys->first + offset;
	return 0;
}

static int shm_dereg(void *ctx, struct regcache_region *region)
{
	struct shm_keys *keys = ctx;

	if (keys->lanes && is_ours(keys, region->rkey))
		lanes_return(keys, region->rkey - keys->first);
	return 0;
}

static void shm_close(void *ctx)
{
	struct shm_keys *keys = ctx;

	if (keys->lanes)
		munmap(keys->lanes, lanes_size(keys));
	free(keys);
}

int regcache_shm_backend(uint64_t first_key, unsigned key_bits, struct regcache_backend *backend)
{
	struct regcache_backend ours;
	struct shm_keys *keys;
	uint64_t last_key;
	int err;

	if (rgc_backend_check(backend) || key_bits > 64)
		return -EINVAL;
	last_key = key_bits ? UINT64_MAX >> (64 - key_bits) : UINT64_MAX;
	if (!first_key && last_key > DEFAULT_FIRST_KEY)
		first_key = DEFAULT_FIRST_KEY;
	if (first_key > last_key)
		return -EINVAL;

	keys = calloc(1, sizeof(*keys));
	if (!keys)
		return -ENOMEM;
	keys->first = first_key;
	keys->count = last_key - first_key + 1;
	err = keys->count < ENDLESS ? lanes_create(keys) : 0;
	if (err) {
		free(keys);
		return err;
	}
	ours = (struct regcache_backend){
		.ctx = keys,
		.reg = shm_reg,
		.dereg = shm_dereg,
		.close = shm_close,
		.flags = REGCACHE_BACKEND_ANY_THREAD,
		.max_regions = keys->lane_count,
	};
	rgc_backend_describe(backend, &ours);
	return 0;
}
