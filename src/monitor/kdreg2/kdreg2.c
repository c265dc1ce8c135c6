/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/kdreg2/kdreg2.h"

#include "base/text.h"
#include "monitor/kdreg2/device.h"
#include "monitor/track/report.h"
#include "monitor/track/watchset.h"
#include "monitor/watch/fresh.h"
#include "os/measure.h"
#include "runtime/fork.h"
#include "sync/lock.h"

/*
 * A token is a serial number and a record's place. No two are equal, unlike the module's
 * generations, which wrap round and start again with each descriptor. A writer clears `token`
 * first and sets it last, so a reader that then finds its own there has read its own fields.
 */
struct watch_record {
	_Atomic uint64_t token; /* 0: free */
	_Atomic uint32_t index, generation;
	_Atomic uint64_t inode; /* of the shared or file mapping that holds the range; else 0 */
	uint32_t next_free;	/* a place plus 1, or 0 */
};

/* Fork wipes it. */
static struct watches_state {
	struct rgc_lock lock; /* for all writing, and for the device; no hook takes it */
	atomic_bool running;
	uint64_t serial;
	uint32_t used, first_free, next_victim;
	struct watch_record records[RGC_KDREG2_WATCHES];
} * _Atomic watches;

static struct watch_record *record_of(uint64_t token)
{
	return &watches->records[token % RGC_KDREG2_WATCHES];
}

static void release(struct watches_state *all, uint32_t place)
{
	all->records[place].next_free = all->first_free;
	all->first_free = place + 1;
}

static void end(struct watch_record *record)
{
	struct rgc_kdreg2_ticket ticket = { atomic_exchange(&record->token, 0), record->index,
					    record->generation, 0 };

	RGC_ASSERT_LOCKED(&watches->lock);
	if (ticket.cookie)
		rgc_kdreg2_remove(&ticket);
}

/* If none is free, the regions give up their watches in turn. Each then misses once. */
static uint32_t take_place(struct watches_state *all)
{
	uint32_t place = all->first_free - 1;

	if (all->first_free) {
		all->first_free = all->records[place].next_free;
		return place;
	}
	if (all->used < RGC_KDREG2_WATCHES)
		return all->used++;
	place = all->next_victim++ % RGC_KDREG2_WATCHES;
	end(&all->records[place]);
	return place;
}

static void end_all(struct watches_state *all)
{
	all->running = false;
	for (uint32_t place = 0; place < all->used; place++)
		end(&all->records[place]);
	all->used = all->first_free = 0;
}

int rgc_kdreg2_start(char *why, size_t size)
{
	struct watches_state *all = RGC_WIPED_ONCE(watches);
	int err;

	if (!all) {
		rgc_append(why, size, "out of memory");
		return -ENOMEM;
	}
	rgc_lock(&all->lock);
	err = rgc_kdreg2_open(why, size);
	all->running = !err;
	rgc_unlock(&all->lock);
	return err;
}

void rgc_kdreg2_stop(void)
{
	rgc_lock(&watches->lock);
	end_all(watches);
	rgc_kdreg2_close();
	rgc_unlock(&watches->lock);
}

bool rgc_kdreg2_is_intact(void)
{
	return watches->running;
}

static uint64_t inode_under(struct rgc_range range)
{
	struct rgc_vma vma;

	if (!rgc_watchset_has(range, RGC_SPAN_KIND, RGC_SPAN_SHARED) ||
	    rgc_vma_at(NULL, range.start, &vma) || !rgc_range_covers(vma.range, range))
		return 0;
	return vma.inode;
}

static int add_watch(struct watches_state *all, struct rgc_watch *watch, uint64_t inode)
{
	uint32_t place = take_place(all);
	struct watch_record *record = &all->records[place];
	struct rgc_kdreg2_ticket ticket = { .cookie = ++all->serial * RGC_KDREG2_WATCHES + place };
	int err = rgc_kdreg2_add(watch->range, &ticket);

	if (err) {
		release(all, place);
		return err;
	}
	record->index = (uint32_t)ticket.index;
	record->generation = ticket.generation;
	record->inode = inode;
	record->token = watch->token = ticket.cookie;
	return 0;
}

enum rgc_watch_result rgc_kdreg2_watch(struct rgc_watch *watch)
{
	struct watches_state *all = watches;
	uint64_t inode = inode_under(watch->range);
	int err;

	rgc_lock(&all->lock);
	err = all->running ? add_watch(all, watch, inode) : -EBADF;
	if (err == -EBADF) { /* the table has stood still since, and vouches for nothing */
		end_all(all);
		rgc_kdreg2_close();
	}
	rgc_unlock(&all->lock);
	if (!err)
		return RGC_WATCHED;
	return err == -EBADF || err == -ESTALE ? RGC_UNWATCHED_CHANGING : RGC_UNWATCHED_REFUSED;
}

/*
 * The mapping may have been replaced where no hook saw it, so its kind is to be learnt again. That
 * would end the trust in a shared one, which is spared if the same file is still there.
 */
static RGC_NOINLINE void doubt_mapping(struct rgc_range range, uint64_t token)
{
	const struct watch_record *record = record_of(token);
	uint64_t inode = record->inode;

	if (inode && record->token == token && inode_under(range) == inode)
		return;
	rgc_fresh_note(range, false);
	rgc_report(range, RGC_CHANGE_MAYBE);
}

int rgc_kdreg2_valid(void *unused, uintptr_t addr, size_t len, uint64_t token)
{
	const struct watch_record *record = record_of(token);

	(void)unused;
	if (RGC_LIKELY(rgc_kdreg2_word(record->index) == record->generation &&
		       record->token == token))
		return true;
	doubt_mapping(rgc_range_of(addr, len), token);
	return false;
}

void rgc_kdreg2_unwatch(void *unused, uintptr_t addr, size_t len, uint64_t token)
{
	struct watches_state *all = watches;

	(void)unused;
	(void)addr;
	(void)len;
	rgc_lock(&all->lock);
	if (record_of(token)->token == token) {
		end(record_of(token));
		release(all, (uint32_t)(token % RGC_KDREG2_WATCHES));
	}
	rgc_unlock(&all->lock);
}
