/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/track/watchset.h"

#include <string.h>

#include "monitor/track/gate.h"
#include "os/memory.h"
#include "os/syscall.h"
#include "runtime/fork.h"
#include "runtime/thread.h"
#include "sync/event_queue.h"

#define FIRST_CAPACITY ((size_t)2048)
#define GROWTH 8
#define MOST_CAPACITY (FIRST_CAPACITY * GROWTH * GROWTH)
#define MANY_ROWS (FIRST_CAPACITY / 2)
#define MERGED_SHARE 8 /* of the rows, when there can be no more */

#define FLAG_SHIFT 12
#define FLAG_BITS (((uintptr_t)1 << FLAG_SHIFT) - 1)

#define DISCARDED ((uint32_t)(RGC_SPAN_DISCARDED | RGC_SPAN_DISCARDED_BEFORE))
#define OUTLASTS_MAYBE ((uint32_t)(RGC_SPAN_UNCACHEABLE | RGC_SPAN_UFFD | RGC_SPAN_GROWS))

/* The lock's holder may have been preempted, or may need a lock that the hook's caller has. */
#define PATIENCE_NS UINT64_C(200000000)
#define SPINS 256

/* Kinds of event, beside enum rgc_change */
enum {
	EVENT_REGISTERED = 1 << 16,
	EVENT_BEGIN_GRACE = 1 << 17,
	EVENT_END_GRACE = 1 << 18,
};

/* A span's flags are in the low bits of its bounds. */
struct row {
	uintptr_t start, end;
};

struct set {
	_Atomic uint64_t version; /* odd while the rows are being changed */
	size_t count;
	size_t tidied; /* the least count since the last time */
	uint64_t erasures;
	struct rgc_range discarded; /* round all the spans that are */
	atomic_bool has_discards;
	struct rgc_event_queue events;
};

/* The lock of `set->events` guards the rows and `*set`, which fork wipes. */
static struct watchset_state {
	struct set *_Atomic set;
	/* Those beyond the count mean nothing. A reader may be in an outgrown array at any time. */
	struct row *_Atomic rows;
	_Atomic size_t grown_to; /* 0: FIRST_CAPACITY */
	void (*_Atomic forgotten)(struct rgc_range range);
} watchset;

int rgc_watchset_init(void (*forgotten)(struct rgc_range range))
{
	struct row *expected = NULL, *fresh;

	watchset.forgotten = forgotten;
	if (!watchset.rows) {
		fresh = rgc_map(FIRST_CAPACITY * sizeof(*fresh));
		if (!atomic_compare_exchange_strong(&watchset.rows, &expected, fresh))
			rgc_unmap(fresh, FIRST_CAPACITY * sizeof(*fresh));
	}
	return watchset.rows && RGC_WIPED_ONCE(watchset.set) ? 0 : -ENOMEM;
}

static size_t capacity(void)
{
	return rgc_max(watchset.grown_to, FIRST_CAPACITY);
}

/*
 * The acquire loads here pair with the release stores in put_span() and set_count(): a reader that
 * sees any part of an edit then sees the odd version that came before it.
 */
static struct rgc_span span_at(const struct row *row)
{
	uintptr_t start = __atomic_load_n(&row->start, __ATOMIC_ACQUIRE);
	uintptr_t end = __atomic_load_n(&row->end, __ATOMIC_ACQUIRE);

	return (struct rgc_span){ { start & ~FLAG_BITS, end & ~FLAG_BITS },
				  (uint32_t)((start & FLAG_BITS) << FLAG_SHIFT |
					     (end & FLAG_BITS)) };
}

static size_t count_of(const struct set *set)
{
	return __atomic_load_n(&set->count, __ATOMIC_ACQUIRE);
}

static void put_span(struct row *row, struct rgc_span span)
{
	__atomic_store_n(&row->start, span.range.start | span.flags >> FLAG_SHIFT,
			 __ATOMIC_RELEASE);
	__atomic_store_n(&row->end, span.range.end | (span.flags & FLAG_BITS), __ATOMIC_RELEASE);
}

static void set_count(struct set *set, size_t count)
{
	RGC_ASSERT(count <= capacity());
	__atomic_store_n(&set->count, count, __ATOMIC_RELEASE);
}

/* The first row that ends after `addr`. */
static inline size_t row_after(const struct row *table, size_t count, uintptr_t addr)
{
	size_t low = 0;

	while (low < count) {
		size_t middle = (low + count) / 2;

		if (span_at(&table[middle]).range.end > addr)
			count = middle;
		else
			low = middle + 1;
	}
	return low;
}

enum rgc_find_result rgc_watchset_find(uintptr_t addr, struct rgc_span *span)
{
	struct set *set = watchset.set;
	uint64_t version = set->version;
	size_t count = count_of(set);
	const struct row *table = watchset.rows; /* after the count, so that it is large enough */
	size_t at = row_after(table, count, addr);

	if (at < count)
		*span = span_at(&table[at]);
	if (version & 1 || set->version != version)
		return RGC_FIND_BUSY;
	return at < count ? RGC_FIND_FOUND : RGC_FIND_NONE;
}

bool rgc_watchset_may_touch(struct rgc_range range)
{
	struct rgc_span span;
	enum rgc_find_result found = rgc_watchset_find(range.start, &span);

	return found == RGC_FIND_BUSY || (found == RGC_FIND_FOUND && span.range.start < range.end);
}

bool rgc_watchset_may_be_registered(struct rgc_range range)
{
	struct rgc_span span;
	enum rgc_find_result found = rgc_watchset_find(range.start, &span);

	return found == RGC_FIND_BUSY ||
	       (found == RGC_FIND_FOUND && span.range.start < range.end &&
		(span.flags & RGC_SPAN_UFFD || span.range.end < range.end));
}

uint64_t rgc_watchset_version(void)
{
	return watchset.set->version;
}

bool rgc_watchset_is_current(void)
{
	return !rgc_event_queue_pending(&watchset.set->events);
}

static enum rgc_find_result find_all(struct rgc_range range, uint32_t mask, uint32_t flags)
{
	struct rgc_span span;

	for (uintptr_t at = range.start; at < range.end; at = span.range.end) {
		enum rgc_find_result found = rgc_watchset_find(at, &span);

		if (found != RGC_FIND_FOUND)
			return found;
		if (span.range.start > at || (span.flags & mask) != flags)
			return RGC_FIND_NONE;
	}
	return RGC_FIND_FOUND;
}

bool rgc_watchset_has(struct rgc_range range, uint32_t mask, uint32_t flags)
{
	return find_all(range, mask, flags) == RGC_FIND_FOUND && rgc_watchset_is_current();
}

bool rgc_watchset_was_registered(struct rgc_range range)
{
	enum rgc_find_result found = find_all(range, RGC_SPAN_UFFD, RGC_SPAN_UFFD);

	if (found == RGC_FIND_BUSY) {
		rgc_watchset_lock();
		found = find_all(range, RGC_SPAN_UFFD, RGC_SPAN_UFFD);
		rgc_watchset_unlock();
	}
	return found == RGC_FIND_FOUND;
}

/*
 * Takes a nap, unless that has gone on for too long. What is awaited may also be this very thread,
 * or one that a fork left behind.
 */
static bool wait_a_little(uint64_t *deadline)
{
	if (!*deadline)
		*deadline = rgc_now_ns() + PATIENCE_NS;
	if (rgc_thread.in_watchset || rgc_fork_needs_checks() || rgc_now_ns() > *deadline)
		return false;
	rgc_nap(RGC_NAP_NS);
	return true;
}

bool rgc_watchset_next_registered(struct rgc_range range, struct rgc_span *run)
{
	uint64_t deadline = 0;
	struct rgc_span span;

	*run = (struct rgc_span){ { 0, 0 }, 0 };
	while (range.start < range.end) {
		enum rgc_find_result found = rgc_watchset_find(range.start, &span);
		uint32_t tries = 0;

		while (found == RGC_FIND_BUSY && (++tries < SPINS || wait_a_little(&deadline)))
			found = rgc_watchset_find(range.start, &span);
		if (found != RGC_FIND_FOUND || span.range.start >= range.end ||
		    (run->flags &&
		     (span.range.start > range.start || !(span.flags & RGC_SPAN_UFFD))))
			break;
		if (span.flags & RGC_SPAN_UFFD) {
			span.range = rgc_range_common(span.range, range);
			run->range =
				run->flags ? rgc_range_hull(run->range, span.range) : span.range;
			run->flags |= span.flags;
		}
		range.start = span.range.end;
	}
	return run->flags;
}

/*
 * The caller's own last unmap may still be on its way here, if it bypassed the hooks. A miss that
 * has registered a VMA still holds the lock, and has its span reserved.
 */
void rgc_watchset_await(struct rgc_range range)
{
	struct rgc_event_queue *events = &watchset.set->events;
	uint64_t deadline = 0;

	if (!rgc_event_queue_pending(events) &&
	    !rgc_watchset_may_touch(rgc_range_with_borders(range)))
		return;
	while (rgc_gate & RGC_GATE_REPORTING && wait_a_little(&deadline))
		;
	while ((events->lock.word != RGC_LOCK_FREE || rgc_event_queue_pending(events)) &&
	       wait_a_little(&deadline))
		;
}

static bool insert_row(struct set *set, size_t at, struct rgc_span span)
{
	struct row *table = watchset.rows;

	if (set->count == capacity())
		return false;
	for (size_t i = set->count; i > at; i--)
		put_span(&table[i], span_at(&table[i - 1]));
	put_span(&table[at], span);
	set_count(set, set->count + 1);
	return true;
}

static void remove_rows(struct set *set, size_t from, size_t to)
{
	struct row *table = watchset.rows;

	if (from == to)
		return;
	while (to < set->count)
		put_span(&table[from++], span_at(&table[to++]));
	set_count(set, from);
}

/* Makes sure that no span crosses `addr`. */
static bool split_at(struct set *set, uintptr_t addr)
{
	size_t at = row_after(watchset.rows, set->count, addr);
	struct rgc_span span;

	if (at == set->count)
		return true;
	span = span_at(&watchset.rows[at]);
	if (span.range.start >= addr)
		return true;
	if (!insert_row(set, at, (struct rgc_span){ { span.range.start, addr }, span.flags }))
		return false;
	span.range.start = addr;
	put_span(&watchset.rows[at + 1], span);
	return true;
}

/* Joins the like neighbours in and next to the range. */
static void join(struct set *set, struct rgc_range range)
{
	struct row *table = watchset.rows;
	size_t kept = row_after(table, set->count, range.start ? range.start - 1 : 0), next;

	if (kept == set->count)
		return;
	for (next = kept + 1; next < set->count; next++) {
		struct rgc_span left = span_at(&table[kept]), right = span_at(&table[next]);

		if (right.range.start > range.end)
			break;
		if (left.range.end == right.range.start && left.flags == right.flags)
			right.range.start = left.range.start;
		else
			kept++;
		put_span(&table[kept], right);
	}
	remove_rows(set, kept + 1, next);
}

/* Works from the top down, so that each row moves once. No span crosses the range's ends. */
static bool fill_gaps(struct set *set, struct rgc_range range)
{
	struct row *table = watchset.rows;
	size_t from = row_after(table, set->count, range.start);
	size_t to = row_after(table, set->count, range.end), gaps = 0, at;
	uintptr_t edge = range.start;

	for (size_t i = from; i <= to; i++) {
		struct rgc_range next =
			i < to ? span_at(&table[i]).range : rgc_range_of(range.end, 0);

		gaps += next.start > edge;
		edge = next.end;
	}
	if (!gaps || set->count + gaps > capacity())
		return !gaps;
	for (size_t i = set->count; i-- > to;)
		put_span(&table[i + gaps], span_at(&table[i]));
	for (at = to + gaps; at > to;) {
		uintptr_t below = to > from ? span_at(&table[to - 1]).range.end : range.start;
		struct rgc_span span = { { below, edge }, 0 };

		if (below == edge)
			span = span_at(&table[--to]);
		put_span(&table[--at], span);
		edge = span.range.start;
	}
	set_count(set, set->count + gaps);
	return true;
}

/* The old rows stay as they are: the userfaultfd thread must discard nothing that may be watched.
 */
static bool grow(const struct set *set)
{
	size_t size = capacity() * sizeof(struct row);
	struct row *old = watchset.rows,
		   *fresh = capacity() < MOST_CAPACITY ? rgc_map(GROWTH * size) : NULL;

	if (!fresh)
		return false;
	memcpy(fresh, old, set->count * sizeof(*old));
	watchset.rows = fresh;
	watchset.grown_to = GROWTH * capacity();
	return true;
}

/* Makes room where the spans lie closest, with one span for them all of which nothing is known. */
static void merge_closest(struct set *set)
{
	size_t count = set->count / MERGED_SHARE, best = 0;
	struct rgc_span merged = { RGC_EVERYTHING, 0 };
	struct row *table = watchset.rows;

	for (size_t i = 0; i + count <= set->count; i++) {
		struct rgc_range hull = { span_at(&table[i]).range.start,
					  span_at(&table[i + count - 1]).range.end };

		if (rgc_range_len(hull) < rgc_range_len(merged.range)) {
			merged.range = hull;
			best = i;
		}
	}
	for (size_t i = best; i < best + count; i++)
		merged.flags |= span_at(&table[i]).flags & RGC_SPAN_UNCACHEABLE;
	if (merged.flags & DISCARDED)
		set->discarded = rgc_range_hull(set->discarded, merged.range);
	watchset.forgotten(merged.range);
	put_span(&table[best], merged);
	remove_rows(set, best + 1, best + count);
}

/*
 * Changes cut a VMA's span into pieces that have been verified and pieces that have not. Forgetting
 * the first joins them again, and costs no region: the next miss verifies the whole.
 */
static void tidy(struct set *set)
{
	struct row *table = watchset.rows;

	for (size_t i = 1; i < set->count; i++) {
		struct rgc_span left = span_at(&table[i - 1]), right = span_at(&table[i]);

		if (left.range.end == right.range.start &&
		    left.flags == (right.flags & (OUTLASTS_MAYBE | RGC_SPAN_TRUSTED)))
			put_span(&table[i], (struct rgc_span){ right.range, left.flags });
	}
	join(set, RGC_EVERYTHING);
}

enum edit {
	EDIT_FLAGS,	     /* keeps some, and adds others */
	EDIT_FILL_AND_FLAGS, /* the same, having covered the gaps */
	EDIT_FLAGS_WHERE,    /* the same, only in the spans that have a flag that is not kept */
	EDIT_FREE_WHERE,     /* as that, and they must be verified again */
	EDIT_ERASE,	     /* all but the spans that have a flag to keep */
};

static void edit_rows(struct set *set, struct rgc_range range, enum edit how, uint32_t keep,
		      uint32_t add)
{
	struct row *table = watchset.rows;
	size_t kept = row_after(table, set->count, range.start);
	size_t to = row_after(table, set->count, range.end);

	for (size_t i = kept; i < to; i++) {
		struct rgc_span span = span_at(&table[i]);

		if (how == EDIT_ERASE && !(span.flags & keep))
			continue;
		if (how == EDIT_FREE_WHERE && span.flags & ~keep)
			span.flags &= keep & (OUTLASTS_MAYBE | RGC_SPAN_TRUSTED);
		else if (how != EDIT_FLAGS_WHERE || span.flags & ~keep)
			span.flags = (span.flags & keep) | add;
		put_span(&table[kept++], span);
	}
	set->erasures += to - kept;
	remove_rows(set, kept, to);
}

static void edit(struct set *set, struct rgc_range range, enum edit how, uint32_t keep,
		 uint32_t add)
{
	RGC_ASSERT_LOCKED(&set->events.lock);
	RGC_ASSERT(!(set->version & 1));
	range = rgc_range_round(range, rgc_page_size());
	if (range.start >= range.end)
		return;
	set->version++;
	while (!split_at(set, range.start) || !split_at(set, range.end) ||
	       (how == EDIT_FILL_AND_FLAGS && !fill_gaps(set, range)))
		if (!grow(set))
			merge_closest(set);
	edit_rows(set, range, how, keep, add);
	join(set, range);
	set->tidied = rgc_min(set->tidied, set->count);
	if (set->count > 2 * set->tidied + MANY_ROWS) {
		tidy(set);
		set->tidied = set->count;
	}
	set->version++;
}

static void note_discard(struct set *set, struct rgc_range range)
{
	set->discarded = set->has_discards ? rgc_range_hull(set->discarded, range) : range;
	set->has_discards = true;
	edit(set, range, EDIT_FILL_AND_FLAGS, UINT32_MAX, RGC_SPAN_DISCARDED);
}

/* Verifying a span again registers it again, and that waits for any discard that has its lock. */
static void end_grace(struct set *set)
{
	struct rgc_range left = { UINTPTR_MAX, 0 };

	edit(set, set->discarded, EDIT_FREE_WHERE, ~(uint32_t)RGC_SPAN_DISCARDED_BEFORE, 0);
	for (size_t i = row_after(watchset.rows, set->count, set->discarded.start); i < set->count;
	     i++) {
		struct rgc_span span = span_at(&watchset.rows[i]);

		if (span.range.start >= set->discarded.end)
			break;
		if (span.flags & DISCARDED)
			left = rgc_range_hull(left, span.range);
	}
	set->discarded = left;
	set->has_discards = left.end;
}

static void apply(struct rgc_event_queue *events, const struct rgc_event *event)
{
	struct set *set = RGC_OWNER(events, struct set, events);
	struct rgc_range range = event->range;

	switch (event->kind) {
	case RGC_CHANGE_UNANNOUNCED:
		note_discard(set, range);
		break;
	case RGC_CHANGE_EXCLUDE:
		edit(set, range, EDIT_FILL_AND_FLAGS, UINT32_MAX, RGC_SPAN_EXCLUDED);
		break;
	case RGC_CHANGE_UNMAP: /* what is uncacheable may be of the next mapping already */
		edit(set, range, EDIT_ERASE, RGC_SPAN_UNCACHEABLE, 0);
		break;
	case RGC_CHANGE_UNMAP_EVENT:
		edit(set, range, EDIT_ERASE, RGC_SPAN_EXCLUDED, 0);
		break;
	case RGC_CHANGE_MAP: /* tidy() cannot join spans across a gap */
		edit(set, range, set->count < MANY_ROWS ? EDIT_ERASE : EDIT_FLAGS, 0, 0);
		break;
	case RGC_CHANGE_ANNOUNCED_UNMAP:
	case RGC_CHANGE_MAYBE:
		edit(set, range, EDIT_FLAGS, OUTLASTS_MAYBE, 0);
		break;
	case EVENT_REGISTERED:
		edit(set, range, EDIT_FILL_AND_FLAGS, OUTLASTS_MAYBE, (uint32_t)event->detail);
		break;
	case EVENT_BEGIN_GRACE:
		edit(set, set->discarded, EDIT_FLAGS_WHERE, ~(uint32_t)RGC_SPAN_DISCARDED,
		     RGC_SPAN_DISCARDED_BEFORE);
		break;
	case EVENT_END_GRACE:
		end_grace(set);
		break;
	default:
		edit(set, range, EDIT_FLAGS, RGC_SPAN_UNCACHEABLE, 0);
	}
}

static void overflow(struct rgc_event_queue *events, uint32_t kinds_lost, struct rgc_range hull)
{
	struct set *set = RGC_OWNER(events, struct set, events);

	watchset.forgotten(hull);
	edit(set, hull, EDIT_FLAGS, RGC_SPAN_UNCACHEABLE, 0);
	if (kinds_lost & RGC_CHANGE_UNANNOUNCED)
		note_discard(set, hull);
	if (kinds_lost & RGC_CHANGE_EXCLUDE)
		edit(set, hull, EDIT_FILL_AND_FLAGS, UINT32_MAX, RGC_SPAN_EXCLUDED);
}

static const struct rgc_event_ops event_ops = { apply, overflow };

static void post(struct rgc_range range, uint32_t kind, uint32_t flags)
{
	struct rgc_event event = { range, flags, kind };

	rgc_thread.in_watchset++;
	rgc_event_queue_post(&watchset.set->events, &event_ops, &event);
	rgc_thread.in_watchset--;
}

void rgc_watchset_post(struct rgc_range range, enum rgc_change change)
{
	if (!(change & (RGC_CHANGE_DISCARD | RGC_CHANGE_MAYBE_DISCARD)))
		post(range, change, 0);
}

void rgc_watchset_post_registered(struct rgc_range range, uint32_t flags)
{
	post(range, EVENT_REGISTERED, RGC_SPAN_UFFD | flags);
}

/* These two have no range, and so widen no hull if they are lost. */
void rgc_watchset_begin_grace(void)
{
	post((struct rgc_range){ UINTPTR_MAX, 0 }, EVENT_BEGIN_GRACE, 0);
}

void rgc_watchset_end_grace(void)
{
	post((struct rgc_range){ UINTPTR_MAX, 0 }, EVENT_END_GRACE, 0);
}

bool rgc_watchset_has_discards(void)
{
	return watchset.set->has_discards;
}

void rgc_watchset_lock(void)
{
	rgc_thread.in_watchset++;
	rgc_event_queue_lock(&watchset.set->events, &event_ops);
}

bool rgc_watchset_trylock(void)
{
	struct rgc_event_queue *events = &watchset.set->events;

	if (!rgc_trylock(&events->lock))
		return false;
	rgc_thread.in_watchset++;
	if (rgc_event_queue_pending(events))
		rgc_event_queue_drain(events, &event_ops);
	return true;
}

void rgc_watchset_unlock(void)
{
	rgc_event_queue_unlock(&watchset.set->events, &event_ops);
	rgc_thread.in_watchset--;
}

bool rgc_watchset_is_locked(void)
{
	return rgc_lock_is_ours(&watchset.set->events.lock);
}

void rgc_watchset_reserve(struct rgc_range range)
{
	edit(watchset.set, range, EDIT_FILL_AND_FLAGS, UINT32_MAX, 0);
}

void rgc_watchset_record(struct rgc_range range, uint32_t flags)
{
	edit(watchset.set, range, EDIT_FLAGS,
	     RGC_SPAN_UNCACHEABLE | RGC_SPAN_GROWS | RGC_SPAN_TRUSTED, flags);
}

void rgc_watchset_trust(struct rgc_range range, uint32_t bit, bool trusted)
{
	edit(watchset.set, range, EDIT_FLAGS, ~bit, trusted ? bit : 0);
}

size_t rgc_watchset_size(void)
{
	return watchset.set->count;
}

uint64_t rgc_watchset_erasures(void)
{
	return watchset.set->erasures;
}
