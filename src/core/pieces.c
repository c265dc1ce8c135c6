/* SPDX-License-Identifier: BSD-2-Clause */
/* Gets a long range as several regions, each by an ordinary get. */
#include <string.h>

#include "core/get.h"
#include "core/invalidate.h"
#include "core/reap.h"
#include "core/stage.h"

/* More are listed in a mapping of their own. */
#define PIECES_ON_STACK 64

/*
 * Each piece is as long as it can be, which gives the fewest. It also means that no region can
 * cover two, so that however a miss widens one piece, it never replaces another.
 */
struct cutting {
	struct rgc_range whole;
	size_t unit, align;
	size_t max_len; /* a multiple of `align` */
};

struct piece {
	struct rgc_range range;
	const struct regcache_region *region; /* NULL: not held */
	bool missed;
	size_t to_get; /* not of this piece: the nth has the number of the nth that missed */
};

struct pieces {
	struct regcache *cache;
	struct regcache_request req;
	struct piece *list;
	size_t count, missed;
	_Atomic int err;
};

/*
 * Returns `start` if not even one unit fits. Only the backend's alignment counts: a miss adds that
 * of pages, or the cache's own, only where the result fits.
 */
static uintptr_t end_of_piece(const struct cutting *cutting, uintptr_t start)
{
	const uintptr_t limit = rgc_range_of(start & ~(cutting->align - 1), cutting->max_len).end;

	if (limit >= cutting->whole.end)
		return cutting->whole.end;
	return limit < start ? start : limit - (limit - start) % cutting->unit;
}

/*
 * Returns 0 if the range cannot be cut. A piece's length depends only on its offset from the
 * alignment, so once that recurs the lengths repeat, and no range takes long to count.
 */
static size_t count_pieces(const struct cutting *cutting)
{
	uintptr_t at = cutting->whole.start, mark = at;
	size_t count = 0, count_at_mark = 0;

	while (at < cutting->whole.end) {
		const uintptr_t end = end_of_piece(cutting, at);

		if (end == at)
			return 0;
		at = end;
		count++;
		if (!((at - mark) & (cutting->align - 1)) &&
		    cutting->whole.end - at > cutting->max_len) {
			size_t laps = (cutting->whole.end - at - cutting->max_len) / (at - mark);

			count += laps * (count - count_at_mark);
			at += laps * (at - mark);
		} else if (count < 2 * count_at_mark) {
			continue;
		}
		mark = at;
		count_at_mark = count;
	}
	return count;
}

static int get_range(const struct pieces *pieces, struct rgc_range range, uint32_t more_flags,
		     const struct regcache_region **region)
{
	struct regcache_request req = pieces->req;

	req.fd_offset += range.start - req.addr;
	req.addr = range.start;
	req.len = rgc_range_len(range);
	req.flags |= more_flags;
	return regcache_get_ex(pieces->cache, &req, region);
}

/* Where the limit depends on the memory, that of the first byte stands for "any". */
static int choose_memory(struct pieces *pieces)
{
	const struct regcache_region *region;
	int err = get_range(pieces, rgc_range_of(pieces->req.addr, 1), 0, &region);

	if (err)
		return err;
	regcache_region_scope(region, NULL, &pieces->req.memory);
	regcache_put(pieces->cache, region);
	return 0;
}

static int refuse_pieces(const struct pieces *pieces, size_t unit, const char *problem)
{
	rgc_log(&pieces->cache->config.log, REGCACHE_LOG_ERROR,
		"a get of %zu bytes at %#lx in units of %zu is refused: %s", pieces->req.len,
		(unsigned long)pieces->req.addr, unit, problem);
	return -EINVAL;
}

/* Checks the request, and counts its pieces. */
static int plan_pieces(struct pieces *pieces, size_t unit, struct cutting *cutting)
{
	const struct regcache_request *req = &pieces->req;
	const struct regcache_backend *backend = &pieces->cache->backend;
	const struct rgc_range whole = rgc_range_of(req->addr, req->len);
	struct regcache_request first_byte = *req;
	int err;

	first_byte.len = rgc_min(req->len, 1);
	err = rgc_check_and_enter(pieces->cache, &first_byte);
	if (err)
		return err;
	if (!unit)
		return refuse_pieces(pieces, unit, "its unit is 0");
	if (rgc_range_len(whole) < req->len || rgc_round_up(whole.end, backend->align) < whole.end)
		return refuse_pieces(pieces, unit, "it wraps round the address space");
	if (req->flags & REGCACHE_GET_DMABUF && req->len > UINT64_MAX - req->fd_offset)
		return refuse_pieces(pieces, unit, "its offset in the dmabuf wraps round");
	err = req->memory == REGCACHE_MEMORY_ANY && backend->max_len_for ? choose_memory(pieces)
									 : 0;
	if (err)
		return err;
	*cutting = (struct cutting){ whole, unit, backend->align,
				     rgc_max_len_for(pieces->cache, req) & ~(backend->align - 1) };
	pieces->count = count_pieces(cutting);
	if (!pieces->count)
		return refuse_pieces(
			pieces, unit,
			"a unit, aligned for the backend, is more than it can register");
	return 0;
}

/* Hits come first and on this thread. They then need no worker, and no miss evicts them. */
static int find_pieces(struct pieces *pieces, const struct cutting *cutting)
{
	const uint32_t flags = pieces->req.flags;
	uintptr_t at = cutting->whole.start;

	for (size_t i = 0; i < pieces->count; i++) {
		struct piece *piece = &pieces->list[i];
		int err = -ENOENT;

		piece->range = (struct rgc_range){ at, end_of_piece(cutting, at) };
		at = piece->range.end;
		if (!rgc_is_private(&pieces->req))
			err = get_range(pieces, piece->range, REGCACHE_GET_FIND, &piece->region);
		if (!err)
			continue;
		if (err != -ENOENT || flags & REGCACHE_GET_FIND)
			return err;
		piece->missed = true;
		pieces->list[pieces->missed++].to_get = i;
	}
	RGC_ASSERT(at == cutting->whole.end);
	return 0;
}

static bool piece_is_slow(void *arg, size_t index)
{
	const struct pieces *pieces = arg;
	const struct piece *piece = &pieces->list[pieces->list[index].to_get];

	return pieces->cache->backend.flags & REGCACHE_BACKEND_PARALLEL &&
	       rgc_cost_is_high(&pieces->cache->piece_cost, rgc_range_len(piece->range));
}

static bool get_piece(void *arg, size_t index)
{
	struct pieces *pieces = arg;
	struct piece *piece = &pieces->list[pieces->list[index].to_get];
	const uint64_t began = rgc_now_ns();
	int err = get_range(pieces, piece->range, 0, &piece->region), none = 0;

	if (err)
		atomic_compare_exchange_strong(&pieces->err, &none, err);
	else
		rgc_cost_note(&pieces->cache->piece_cost, rgc_range_len(piece->range),
			      rgc_now_ns() - began);
	return !err;
}

/* Puts the pieces, and stops keeping those that missed. No key ends that another thread holds. */
static void undo_pieces(const struct pieces *pieces)
{
	struct regcache *cache = pieces->cache;
	struct rgc_batch batch = { 0 };

	for (const struct piece *piece = pieces->list; piece < pieces->list + pieces->count;
	     piece++) {
		struct rgc_entry *entry = rgc_entry_of(piece->region);

		if (!entry)
			continue;
		if (!piece->missed) {
			regcache_put(cache, piece->region);
			continue;
		}
		rgc_cache_lock(cache);
		rgc_entry_uncache(cache, entry, &batch); /* our hold keeps it out of the batch */
		if (rgc_hold_drop(rgc_own_holds(&cache->holds), entry))
			rgc_entry_queue_dereg(cache, entry, &batch);
		rgc_cache_unlock(cache);
	}
	if (batch.count) {
		rgc_cache_lock(cache);
		rgc_unlock_and_dereg(cache, batch);
	}
}

/* The caller's array is written only at the end, so that a failure leaves it as it was. */
static int get_all(struct pieces *pieces, const struct cutting *cutting,
		   const struct regcache_region **regions)
{
	int err = find_pieces(pieces, cutting);

	if (!err && pieces->missed) {
		rgc_run_jobs(
			&(struct rgc_jobs){ pieces->missed, get_piece, piece_is_slow, pieces });
		err = pieces->err;
	}
	if (err)
		undo_pieces(pieces);
	for (size_t i = 0; !err && i < pieces->count; i++)
		regions[i] = pieces->list[i].region;
	return err;
}

static int list_and_get_all(struct pieces *pieces, const struct cutting *cutting,
			    const struct regcache_region **regions)
{
	struct piece few[PIECES_ON_STACK];
	size_t size;
	int err;

	if (__builtin_mul_overflow(pieces->count, sizeof(*few), &size))
		return -ENOMEM;
	pieces->list = size > sizeof(few) ? rgc_map(size) : memset(few, 0, size);
	if (!pieces->list)
		return -ENOMEM;
	err = get_all(pieces, cutting, regions);
	if (pieces->list != few)
		rgc_unmap(pieces->list, size);
	pieces->list = NULL;
	return err;
}

int regcache_get_pieces(struct regcache *cache, const struct regcache_request *req, size_t unit,
			const struct regcache_region **regions, size_t *count)
{
	struct pieces pieces = { .cache = cache };
	struct cutting cutting;
	int err;

	if (!cache || !req || !count || (*count && !regions) ||
	    rgc_request_read(cache, req, &pieces.req))
		return -EINVAL;
	rgc_cancel_off();
	err = plan_pieces(&pieces, unit, &cutting);
	if (!err && pieces.count > *count) {
		*count = pieces.count;
		err = -ENOBUFS;
	} else if (!err) {
		err = list_and_get_all(&pieces, &cutting, regions);
	}
	if (!err)
		*count = pieces.count;
	rgc_cancel_restore();
	return err;
}
