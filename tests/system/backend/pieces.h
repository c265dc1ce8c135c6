/* SPDX-License-Identifier: BSD-2-Clause */
/* For the tests that get a range as pieces. */
#ifndef PIECES_H
#define PIECES_H

#include <regcache/pair.h>

#include "faults.h"

#define MOST_PIECES 256
#define REQUEST(start, length, ...)                                                                \
	(&(struct regcache_request){ .size = sizeof(struct regcache_request),                      \
				     .addr = (uintptr_t)(start),                                   \
				     .len = (length),                                              \
				     __VA_ARGS__ })

struct got {
	const struct regcache_region *regions[MOST_PIECES];
	size_t count;
};

static inline struct got must_get_pieces(struct regcache *cache, const struct regcache_request *req,
					 size_t unit)
{
	struct got got = { .count = MOST_PIECES };

	assert_int_equal(regcache_get_pieces(cache, req, unit, got.regions, &got.count), 0);
	return got;
}

/* Returns the error of a call that must fail, and must leave its outputs alone. */
static inline int fail_to_get_pieces(struct regcache *cache, const struct regcache_request *req,
				     size_t unit)
{
	struct got got, before;
	int err;

	memset(&before, 0x5a, sizeof(before));
	before.count = MOST_PIECES;
	got = before;
	err = regcache_get_pieces(cache, req, unit, got.regions, &got.count);
	assert_true(err < 0);
	assert_memory_equal(&got, &before, sizeof(got));
	return err;
}

static inline void put_pieces(struct regcache *cache, const struct got *got)
{
	for (size_t i = 0; i < got->count; i++)
		regcache_put(cache, got->regions[i]);
}

/* Returns how many there were. */
static inline size_t cycle_pieces(struct regcache *cache, const struct regcache_request *req,
				  size_t unit)
{
	struct got got = must_get_pieces(cache, req, unit);

	put_pieces(cache, &got);
	return got.count;
}

/* `config` needs no size. */
static inline struct regcache_backend pair_of(const struct regcache_backend *backends, size_t count,
					      struct regcache_pair_config config)
{
	const struct regcache_backend *members[REGCACHE_PAIR_MAX_MEMBERS];
	struct regcache_backend pair = { .size = sizeof(pair) };

	config.size = sizeof(config);
	for (size_t i = 0; i < count; i++)
		members[i] = &backends[i];
	assert_int_equal(regcache_pair_backend(members, (unsigned)count, &config, &pair), 0);
	return pair;
}

#endif
