/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/track/watchset.h"

#include <errno.h>

#include "os/memory.h"
#include "runtime/fork.h"
#include "sync/event_queue.h"

#define CAPACITY ((size_t)120000)
#define SPARE ((size_t)4096) /* left for the splits that events cause */
#define FLAG_BITS ((uintptr_t)0xfff)

#define OUTLASTS_MAYBE ((uint32_t)(RGC_SPAN_UNCACHEABLE | RGC_SPAN_UFFD))

struct row {
	uintptr_t start;
	uintptr_t end_and_flags;
};

struct set {
	_Atomic uint64_t version; /* odd while the rows are being changed */
	size_t count;
	size_t coarsened; /* the count after the last time */
	uint64_t erasures;
	struct rgc_event_queue events;
};

/* Each is set once, and leads to what the lock of `set->events` guards. Fork wipes `*set`. */
static struct watchset_state {
	struct set *_Atomic set;
	struct row *_Atomic rows; /* those beyond the count mean nothing */
} watchset;

int rgc_watchset_init(void)
{
	struct row *expected = NULL, *fresh;

	if (!watchset.rows) {
		fresh = rgc_map(CAPACITY * sizeof(*fresh));
		if (!atomic_compare_exchange_strong(&watchset.rows, &expected, fresh))
			rgc_unmap(fresh, CAPACITY * sizeof(*fresh));
	}
	return watchset.rows && RGC_WIPED_ONCE(watchset.set) ? 0 : -ENOMEM;
}

/*
 * The acquire loads here pair with the release stores in put_span() and set_count(): a reader that
 * sees any part of an edit then sees the odd version that came before it.
 */
static struct rgc_span span_at(const struct row *row)
{
	uintptr_t start = __atomic_load_n(&row->start, __ATOMIC_ACQUIRE);
	uintptr_t packed = __atomic_load_n(&row->end_and_flags, __ATOMIC_ACQUIRE);

	return (struct rgc_span){ { start, packed & ~FLAG_BITS }, (uint32_t)(packed & FLAG_BITS) };
}

static size_t count_of(const struct set *set)
{
	return __atomic_load_n(&set->count, __ATOMIC_ACQUIRE);
}

static void put_span(struct row *row, struct rgc_span span)
{
	__atomic_store_n(&row->start, span.range.start, __ATOMIC_RELEASE);
	__atomic_store_n(&row->end_and_flags, span.range.end | span.flags, __ATOMIC_RELEASE);
}

static void set_count(struct set *set, size_t count)
{
	RGC_ASSERT(count <= CAPACITY);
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
	const struct row *table = watchset.rows;
	uint64_t version = set->version;
	size_t count = count_of(set), at = row_after(table, count, addr);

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

static bool insert_row(struct set *set, size_t at, struct rgc_span span)
{
	struct row *table = watchset.rows;

	if (set->count == CAPACITY)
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

static bool fill_gaps(struct set *set, struct rgc_range range)
{
	uintptr_t at = range.start;

	for (size_t i = row_after(watchset.rows, set->count, at); at < range.end; i++) {
		struct rgc_span gap = { { at, range.end }, 0 };

		if (i < set->count)
			gap.range.end = rgc_min(range.end, span_at(&watchset.rows[i]).range.start);
		if (gap.range.end > at && !insert_row(set, i, gap))
			return false;
		at = span_at(&watchset.rows[i]).range.end;
	}
	return true;
}

/* Makes room: a span that separates two uncacheable ones becomes so too. */
static void coarsen(struct set *set)
{
	struct row *table = watchset.rows;

	for (size_t i = 1; i + 1 < set->count; i++) {
		struct rgc_span left = span_at(&table[i - 1]), right = span_at(&table[i + 1]);
		struct rgc_span span = span_at(&table[i]);

		if (left.flags & right.flags & RGC_SPAN_UNCACHEABLE &&
		    left.range.end == span.range.start && span.range.end == right.range.start)
			span.flags |= RGC_SPAN_UNCACHEABLE;
		put_span(&table[i], span);
	}
	join(set, RGC_EVERYTHING);
}

/* Having no room to say what is uncacheable, says that everything is. Unmaps cut that down. */
static void saturate(struct set *set)
{
	put_span(watchset.rows, (struct rgc_span){ rgc_range_round(RGC_EVERYTHING, rgc_page_size()),
						   OUTLASTS_MAYBE });
	set_count(set, 1);
}

enum edit {
	EDIT_FLAGS,
	EDIT_FILL_AND_FLAGS,
	EDIT_ERASE
};

static void edit(struct set *set, struct rgc_range range, enum edit how, uint32_t keep,
		 uint32_t add)
{
	size_t from, to;

	RGC_ASSERT_LOCKED(&set->events.lock);
	RGC_ASSERT(!(set->version & 1));
	range = rgc_range_round(range, rgc_page_size());
	if (range.start >= range.end)
		return;
	set->version++;
	if (!split_at(set, range.start) || !split_at(set, range.end) ||
	    (how == EDIT_FILL_AND_FLAGS && !fill_gaps(set, range))) {
		saturate(set);
		goto out;
	}
	from = row_after(watchset.rows, set->count, range.start);
	to = row_after(watchset.rows, set->count, range.end);
	if (how == EDIT_ERASE) {
		set->erasures += to - from;
		remove_rows(set, from, to);
		goto out;
	}
	for (; from < to; from++) {
		struct rgc_span span = span_at(&watchset.rows[from]);

		span.flags = (span.flags & keep) | add;
		put_span(&watchset.rows[from], span);
	}
	join(set, range);
	if (add == RGC_SPAN_UNCACHEABLE && set->count > set->coarsened + CAPACITY / 4) {
		coarsen(set);
		set->coarsened = set->count;
	}
out:
	set->version++;
}

static void apply(struct rgc_event_queue *events, const struct rgc_event *event)
{
	struct set *set = RGC_OWNER(events, struct set, events);

	if (event->kind == RGC_CHANGE_UNMAP)
		edit(set, event->range, EDIT_ERASE, 0, 0);
	else if (event->kind == RGC_CHANGE_UNCACHEABLE)
		edit(set, event->range, EDIT_FILL_AND_FLAGS, UINT32_MAX, RGC_SPAN_UNCACHEABLE);
	else
		edit(set, event->range, EDIT_FLAGS, OUTLASTS_MAYBE, 0);
}

static void overflow(struct rgc_event_queue *events, uint32_t kinds_lost, struct rgc_range hull)
{
	struct set *set = RGC_OWNER(events, struct set, events);

	edit(set, hull, EDIT_FLAGS, OUTLASTS_MAYBE, 0);
	if (kinds_lost & RGC_CHANGE_UNCACHEABLE)
		edit(set, hull, EDIT_FILL_AND_FLAGS, UINT32_MAX, RGC_SPAN_UNCACHEABLE);
}

static const struct rgc_event_ops event_ops = { apply, overflow, .in_any_order = false };

void rgc_watchset_post(struct rgc_range range, enum rgc_change change)
{
	struct rgc_event event = { .range = range, .kind = (uint32_t)change };

	if (change != RGC_CHANGE_DISCARD)
		rgc_event_queue_post(&watchset.set->events, &event_ops, &event);
}

void rgc_watchset_lock(void)
{
	rgc_event_queue_lock(&watchset.set->events, &event_ops);
}

void rgc_watchset_unlock(void)
{
	rgc_event_queue_unlock(&watchset.set->events, &event_ops);
}

bool rgc_watchset_is_locked(void)
{
	return rgc_lock_is_ours(&watchset.set->events.lock);
}

bool rgc_watchset_reserve(struct rgc_range range)
{
	struct set *set = watchset.set;

	if (set->count > CAPACITY - SPARE)
		return false;
	edit(set, range, EDIT_FILL_AND_FLAGS, UINT32_MAX, 0);
	return true;
}

void rgc_watchset_record(struct rgc_range range, uint32_t flags)
{
	edit(watchset.set, range, EDIT_FLAGS, RGC_SPAN_UNCACHEABLE, flags);
}

void rgc_watchset_reset(void)
{
	edit(watchset.set, RGC_EVERYTHING, EDIT_FLAGS, 0, 0);
}

uint64_t rgc_watchset_erasures(void)
{
	return watchset.set->erasures;
}
