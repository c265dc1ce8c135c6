/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/track/marks.h"

#include <stdalign.h>

#include "os/syscall.h"
#include "os/task.h"
#include "runtime/fork.h"
#include "runtime/thread.h"
#include "sync/lock.h"

#define WORDS (RGC_MARKS / 64)
#define NOT_INTERRUPTIBLE (-1)

/* Looking for abandoned marks takes at most this fraction of the time. */
#define LOOKING_SHARE 20
#define LONGEST_PAUSE_NS 200000000
#define MANY 24

/* Interruptible marks have the even ones, so that a late lift can meet no other kind. */
struct slot {
	alignas(RGC_LINE) _Atomic int32_t owner; /* 0: free; a thread's id, or NOT_INTERRUPTIBLE */
	uint32_t change, generation;
	uint32_t generation_seen; /* this and `task` are the looker's */
	struct rgc_range range;
	struct rgc_task task;
};

/* Lock-free, but for what is the looker's. Fork wipes it. */
static struct marks_state {
	_Atomic uint32_t last_word; /* no later one has ever been used */
	_Atomic int32_t unplaced;   /* marks without a slot, which stand for everything */
	_Atomic int32_t process;    /* 0 until a thread asks */
	_Atomic uint64_t set[WORDS];
	struct rgc_lock looker;
	uint64_t next_look_ns;
	struct slot slots[RGC_MARKS];
} * _Atomic marks;

int rgc_marks_init(void)
{
	return RGC_WIPED_ONCE(marks) ? 0 : -ENOMEM;
}

static uint64_t bit_of(uint32_t slot)
{
	return UINT64_C(1) << slot % 64;
}

static bool is_set(uint32_t slot)
{
	return marks->set[slot / 64] & bit_of(slot);
}

static bool take(uint32_t slot, int32_t owner)
{
	int32_t none = 0;

	return !marks->slots[slot].owner &&
	       atomic_compare_exchange_strong(&marks->slots[slot].owner, &none, owner);
}

static void fill(uint32_t number, struct rgc_range range, enum rgc_change change)
{
	struct slot *slot = &marks->slots[number];
	uint32_t last = marks->last_word;

	while (last < number / 64 &&
	       !atomic_compare_exchange_weak(&marks->last_word, &last, number / 64))
		;
	RGC_WRITE_ONCE(&slot->range.start, range.start);
	RGC_WRITE_ONCE(&slot->range.end, range.end);
	RGC_WRITE_ONCE(&slot->change, (uint32_t)change);
	RGC_WRITE_ONCE(&slot->generation, RGC_READ_ONCE(&slot->generation) + 1);
	marks->set[number / 64] |= bit_of(number);
}

static void lift(uint32_t slot)
{
	marks->set[slot / 64] &= ~bit_of(slot);
}

uint32_t rgc_mark_set(struct rgc_range range, enum rgc_change change)
{
	for (uint32_t slot = 1; slot < RGC_MARKS; slot += 2)
		if (take(slot, NOT_INTERRUPTIBLE)) {
			fill(slot, range, change);
			return slot;
		}
	marks->unplaced++;
	return RGC_MARKS;
}

void rgc_mark_clear(uint32_t slot)
{
	if (slot == RGC_MARKS) {
		marks->unplaced--;
		return;
	}
	lift(slot);
	/* Pairs with the exchange in take(). */
	atomic_store_explicit(&marks->slots[slot].owner, 0, memory_order_release);
}

static RGC_NOINLINE int32_t learn_own_id(void)
{
	int32_t process = (int32_t)RGC_SYSCALL(SYS_getpid, 0), none = 0;
	int32_t id = (int32_t)RGC_SYSCALL(SYS_gettid, 0);

	/* A child of vfork() has a thread's storage, and is not one of our threads. */
	if (id <= 0 || process <= 0 ||
	    (!atomic_compare_exchange_strong(&marks->process, &none, process) && none != process))
		return 0;
	rgc_thread.id = id;
	atomic_signal_fence(memory_order_seq_cst);
	rgc_thread.id_process = process;
	return id;
}

/* 0 if it cannot be known. */
static int32_t own_id(void)
{
	int32_t process = marks->process;

	return RGC_LIKELY(process && rgc_thread.id_process == process) ? rgc_thread.id
								       : learn_own_id();
}

/*
 * An interrupted call may go on at any later time, and write to its slot. So the slot stays its
 * thread's, whose later calls borrow it: however often a thread jumps out, it loses only one.
 */
bool rgc_mark_set_interruptible(struct rgc_interruptible_mark *mark, struct rgc_range range,
				enum rgc_change change)
{
	uint32_t slot = rgc_thread.mark_slot;
	int32_t id = own_id();

	mark->borrowed = marks->slots[slot].owner == id;
	if (RGC_UNLIKELY(!id || (mark->borrowed && is_set(slot))))
		return false;
	for (uint32_t next = 0; !mark->borrowed && !take(slot, id);) {
		if (next == RGC_MARKS)
			return false;
		rgc_thread.mark_slot = slot = next;
		next += 2;
	}
	mark->slot = slot;
	fill(slot, range, change);
	return true;
}

void rgc_mark_clear_interruptible(const struct rgc_interruptible_mark *mark)
{
	if (mark->borrowed)
		lift(mark->slot);
	else
		rgc_mark_clear(mark->slot);
}

/* A slot that changes hands meanwhile may be misread: neither mark was set for all of this call. */
bool rgc_marks_next(uint32_t from, struct rgc_mark *mark)
{
	for (uint32_t word = from / 64; word <= marks->last_word; word++) {
		uint64_t set = marks->set[word];

		if (word == from / 64)
			set &= UINT64_MAX << from % 64;
		for (; set; set &= set - 1) {
			uint32_t number = word * 64 + (uint32_t)__builtin_ctzll(set);
			struct slot *slot = &marks->slots[number];

			mark->range.end = RGC_READ_ONCE(&slot->range.end);
			mark->range.start = RGC_READ_ONCE(&slot->range.start);
			mark->change = RGC_READ_ONCE(&slot->change);
			mark->generation = RGC_READ_ONCE(&slot->generation);
			mark->slot = number;
			if (mark->range.start < mark->range.end)
				return true;
		}
	}
	if (from > RGC_MARKS || marks->unplaced <= 0)
		return false;
	*mark = (struct rgc_mark){ RGC_EVERYTHING, RGC_CHANGE_MAYBE, RGC_MARKS, 0 };
	return true;
}

static RGC_NOINLINE bool any_overlaps(struct rgc_range range)
{
	struct rgc_mark mark;

	for (uint32_t from = 0; rgc_marks_next(from, &mark); from = mark.slot + 1)
		if (rgc_range_overlaps(mark.range, range))
			return true;
	return false;
}

static bool may_be_any(void)
{
	const struct marks_state *all = marks;

	return RGC_UNLIKELY(all->set[0] || all->last_word || all->unplaced);
}

bool rgc_marks_overlap(struct rgc_range range)
{
	return may_be_any() && any_overlaps(range);
}

/*
 * Most marks are gone by the next look, so only one that is seen twice costs a system call. A call
 * whose event is unread keeps its mark, or it would be taken for one that bypassed the hooks.
 */
static void look_at(uint32_t number, int32_t owner)
{
	struct slot *slot = &marks->slots[number];
	uint32_t generation = RGC_READ_ONCE(&slot->generation);

	if (owner == own_id()) {
		lift(number);
		return;
	}
	if (slot->generation_seen != generation || slot->task.id != owner) {
		slot->generation_seen = generation;
		slot->task = (struct rgc_task){ .id = owner };
	} else if (rgc_task_has_exited(owner)) {
		if (atomic_compare_exchange_strong(&slot->owner, &owner, NOT_INTERRUPTIBLE))
			rgc_mark_clear(number);
	} else if (is_set(number) && rgc_task_has_moved_on(&slot->task, false) &&
		   slot->owner == owner && RGC_READ_ONCE(&slot->generation) == generation) {
		lift(number);
	}
}

static RGC_NOINLINE void lift_abandoned(void)
{
	uint64_t start = rgc_now_ns();

	if (!rgc_trylock(&marks->looker))
		return;
	if (start >= marks->next_look_ns) {
		for (uint32_t number = 0; number / 64 <= marks->last_word; number++) {
			int32_t owner = marks->slots[number].owner;

			if (owner > 0)
				look_at(number, owner);
		}
		marks->next_look_ns =
			start + rgc_min(LOOKING_SHARE * (rgc_now_ns() - start), LONGEST_PAUSE_NS);
	}
	rgc_unlock(&marks->looker);
}

/* Marks that are in nobody's way cost each miss a little, once there are many. */
bool rgc_marks_still_overlap(struct rgc_range range)
{
	bool overlap;

	if (!may_be_any())
		return false;
	overlap = any_overlaps(range);
	if (overlap || __builtin_popcountll(marks->set[0]) > MANY)
		lift_abandoned();
	return overlap && any_overlaps(range);
}

bool rgc_marks_any_interruptible(void)
{
	struct rgc_mark mark;

	if (may_be_any())
		lift_abandoned();
	for (uint32_t from = 0; rgc_marks_next(from, &mark); from = mark.slot + 1)
		if (mark.slot < RGC_MARKS && marks->slots[mark.slot].owner > 0)
			return true;
	return false;
}
