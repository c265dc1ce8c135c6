/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A second cache on real pins, which lasts for one round and is destroyed with regions held. Its
 * regions are short, so ranges are got in pieces. The round decides whether it is lazy, parallel,
 * on a pair, and ages.
 */
#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>

#include <regcache/pair.h>

#include "operations.h"

#define PIECE_PAGES 3
#define SECOND_KEPT_PAGES 64
/* What one thread can have pinned besides: the pieces that it holds, and those that it last put. */
#define LOOSE_PAGES (2 * MOST_PAGES * PIECE_PAGES)

/* The cache starts threads only after a call that is slow. */
#define SLOW_CALL_NS 250000
#define CALLS_PER_SLOW_ONE 8

static struct {
	bool lazy, parallel;
	unsigned members;
	/* Relaxed, and paired with nothing: ordering here would hide the library's races. */
	atomic_size_t pinned, calls, on_workers;
} second;

static _Thread_local bool in_hit_or_put;

static bool is_on_a_worker(void)
{
	char name[16] = "";

	prctl(PR_GET_NAME, name);
	return strcmp(name, "regcache-worker") == 0;
}

static void enter_backend(bool may_be_on_reaper)
{
	size_t calls = atomic_fetch_add_explicit(&second.calls, 1, memory_order_relaxed);

	if (!this_worker && (is_on_a_worker() ? !second.parallel : !may_be_on_reaper))
		fail_check(soak.workers, CHECK_CALLBACKS, "one ran on a thread of the library's");
	if (!this_worker && is_on_a_worker())
		atomic_fetch_add_explicit(&second.on_workers, 1, memory_order_relaxed);
	if (second.parallel && calls % CALLS_PER_SLOW_ONE == 0)
		nanosleep(&(struct timespec){ .tv_nsec = SLOW_CALL_NS }, NULL);
}

static int pin(void *ctx, const struct regcache_request *req, struct regcache_region *region)
{
	int err;

	enter_backend(false);
	err = soak.pins.oracle->backend.reg(ctx, req, region);
	if (!err)
		atomic_fetch_add_explicit(&second.pinned, region->len, memory_order_relaxed);
	return err;
}

static int unpin(void *ctx, struct regcache_region *region)
{
	enter_backend(!second.lazy);
	if (second.lazy && in_hit_or_put)
		fail_check(this_worker, CHECK_CALLBACKS,
			   "a lazy cache ran dereg() in a hit or a put");
	atomic_fetch_sub_explicit(&second.pinned, region->len, memory_order_relaxed);
	return soak.pins.oracle->backend.dereg(ctx, region);
}

void open_second_cache(uint64_t *random)
{
	struct regcache_config config = { .max_bytes = SECOND_KEPT_PAGES * soak.page };
	struct regcache_backend member = soak.pins.oracle->backend, pair = { .size = sizeof(pair) };
	const struct regcache_backend *members[] = { &member, &member };

	second.lazy = below(random, 2);
	second.parallel = below(random, 2);
	second.members = 1 + below(random, COUNT(members));
	config.flags = second.lazy ? REGCACHE_LAZY_DEREG : 0;
	config.max_idle_ms = below(random, 3) ? 0 : 1;
	member.reg = pin;
	member.dereg = unpin;
	member.close = NULL; /* the first cache has the ring */
	member.max_len = PIECE_PAGES * soak.page;
	member.flags &= ~(uint32_t)REGCACHE_BACKEND_PARALLEL;
	member.flags |= second.parallel ? REGCACHE_BACKEND_PARALLEL : 0;
	if (second.members > 1)
		assert_int_equal(regcache_pair_backend(members, second.members, NULL, &pair), 0);
	soak.second = open_cache(second.members > 1 ? pair : member, &config);
}

void put_pieces(struct worker *w)
{
	in_hit_or_put = true;
	while (w->piece_count)
		regcache_put(soak.second, w->pieces[--w->piece_count]);
	in_hit_or_put = false;
}

static void check_pieces(struct worker *w, char *buf, size_t len, size_t unit, bool writable)
{
	const size_t max_len = PIECE_PAGES * soak.page;

	for (size_t i = 0; i < w->piece_count; i++) {
		const struct regcache_region *piece = w->pieces[i];
		size_t its = len <= max_len ? len : max_len - max_len % unit;

		if (!its || piece->addr > (uintptr_t)buf ||
		    piece->addr + piece->len < (uintptr_t)buf + its)
			fail_check(w, CHECK_PINS, "piece %zu of %zu is not the next", i,
				   w->piece_count);
		if (second.members > 1)
			piece = regcache_pair_member(piece, below(&w->timing, second.members));
		if (writable)
			check_pin(w, piece, buf, its);
		buf += its;
		len -= its;
	}
	if (len)
		fail_check(w, CHECK_PINS, "the pieces leave out %zu bytes", len);
	w->at->tallies[PIECES] += w->piece_count;
}

/* Returns how many of its pages are writable, and fills those. */
static unsigned fill_range(struct worker *w, struct range range, bool *has_hole)
{
	unsigned filled = 0;

	*has_hole = false;
	for (unsigned i = 0; i < range.count; i++) {
		int prot = range.zone->prot[range.first + i];

		*has_hole |= prot == UNMAPPED;
		if (prot != RW)
			continue;
		fill_buffer(w, start_of(page_of(range, i)), soak.page);
		filled++;
	}
	return filled;
}

/* Now and then only some of the range can be pinned. The destroy tells if that left any held. */
void op_pieces(struct worker *w)
{
	struct zone *zone = pick_zone(w, ZONE_RAW);
	/* A miss counts as a VMA's first write even if it fails, as the manual says. */
	const bool anywhere = zone->kind == ZONE_RAW && one_in(w, 2);
	struct range range = anywhere ? pick_range(w, zone) : pick_writable(w, zone);
	const size_t unit = (2 + draw(w, 2 * PIECE_PAGES - 1)) * soak.page / 2;
	const bool finds = one_in(w, 4);
	const struct regcache_request req =
		request_for(start_of(range), len_of(range), finds ? REGCACHE_GET_FIND : 0);
	size_t count = COUNT(w->pieces);
	bool has_hole, writable = fill_range(w, range, &has_hole) == range.count;
	int err;

	record(w, 0, "fill and get pieces(%s, %u)", name_of(start_of(range)).text, range.count);
	if (!soak.second || !range.count)
		return;
	put_pieces(w);
	in_hit_or_put = finds;
	err = regcache_get_pieces(soak.second, &req, unit, w->pieces, &count);
	in_hit_or_put = false;
	if (finds ? err == -ENOENT : err == -EFAULT && !writable)
		return;
	if (err || has_hole)
		fail_check(w, CHECK_PINS, "a get of the pieces of %u pages at %s gave \"%s\"",
			   range.count, name_of(start_of(range)).text, strerror(-err));
	w->piece_count = count;
	check_pieces(w, start_of(range), len_of(range), unit, writable);
}

void destroy_second_cache(void)
{
	const size_t most =
		second.members * soak.page * (SECOND_KEPT_PAGES + WORKERS * LOOSE_PAGES);
	size_t held = 0;
	int result;

	if (!soak.second)
		return;
	if (second.pinned > most)
		fail_check(soak.workers, CHECK_RECOVERY,
			   "the second cache pins %zu bytes, over %zu", (size_t)second.pinned,
			   most);
	for (struct worker *w = soak.workers; w < soak.workers + WORKERS; w++) {
		held += w->piece_count;
		w->piece_count = 0;
	}
	result = regcache_destroy(soak.second);
	if (result != (int)held || second.pinned)
		fail_check(soak.workers, CHECK_RECOVERY,
			   "a destroy with %zu regions held gave %d, and left %zu bytes pinned",
			   held, result, (size_t)second.pinned);
	soak.second = NULL;
	soak.workers->at->tallies[DESTROYED] += held;
	soak.workers->at->tallies[ON_WORKERS] = second.on_workers;
}
