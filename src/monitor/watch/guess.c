/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/watch/guess.h"

#include <fcntl.h>

#include "base/text.h"
#include "monitor/uffd/uffd.h"
#include "os/memory.h"
#include "runtime/fork.h"

#define SLOW_LINES 500
#define RECENT 1024u
#define LISTED 65000u

struct mapping {
	uintptr_t start, end;
	bool plain;
};

struct guesses {
	/* Written by hooks with no lock. A torn one is only a wrong guess. */
	struct mapping recent[RECENT];
	_Atomic uint64_t mappings;

	uint64_t mappings_when_listed;
	struct rgc_range a_file; /* some VMA that has one */
	size_t count;
	struct rgc_range listed[LISTED];
};

/* Under the watch set's lock, but for what hooks write. Fork wipes `*guesses`. */
static struct guess_state {
	struct guesses *_Atomic guesses;
	bool given_up;
} guess;

void rgc_guess_note_mapping(struct rgc_range range, bool plain)
{
	struct guesses *guesses = guess.guesses;
	struct mapping *mapping;

	if (RGC_LIKELY(!guesses))
		return;
	mapping = &guesses->recent[guesses->mappings++ % RECENT];
	RGC_WRITE_ONCE(&mapping->start, range.start);
	RGC_WRITE_ONCE(&mapping->end, range.end);
	RGC_WRITE_ONCE(&mapping->plain, plain);
}

static bool list_vma(void *arg, const struct rgc_vma *vma)
{
	struct guesses *guesses = arg;

	if (vma->inode && !guesses->a_file.end)
		guesses->a_file = vma->range;
	if (vma->backing == RGC_BACKING_ANONYMOUS && !vma->inode && vma->prot && !vma->is_stack)
		guesses->listed[guesses->count++] = vma->range;
	return guesses->count == LISTED;
}

static bool list_is_current(const struct guesses *guesses)
{
	return guesses->a_file.end && guesses->mappings - guesses->mappings_when_listed < RECENT;
}

void rgc_guess_note_query(const struct rgc_vma *vma)
{
	struct guesses *guesses;

	if (vma->lines_read < SLOW_LINES || guess.given_up)
		return;
	guesses = RGC_WIPED_ONCE(guess.guesses);
	if (!guesses || list_is_current(guesses))
		return;
	guesses->mappings_when_listed = guesses->mappings;
	guesses->a_file.end = guesses->count = 0;
	rgc_vma_walk(list_vma, guesses);
}

void rgc_guess_give_up(void)
{
	guess.given_up = true;
}

static struct rgc_range find_listed(const struct guesses *guesses, uintptr_t addr)
{
	size_t low = 0, high = list_is_current(guesses) ? guesses->count : 0;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (addr < guesses->listed[middle].start)
			high = middle;
		else if (addr >= guesses->listed[middle].end)
			low = middle + 1;
		else
			return guesses->listed[middle];
	}
	return (struct rgc_range){ 0, 0 };
}

/* Oldest first: the last mapping at the address wins, unless a later one has cut or grown it. */
bool rgc_guess_vma(uintptr_t addr, struct rgc_vma *vma)
{
	struct guesses *guesses = guess.guesses;
	struct rgc_range range;
	uint64_t end;

	if (!guesses || guess.given_up)
		return false;
	range = find_listed(guesses, addr);
	end = guesses->mappings;
	for (uint64_t n = end - rgc_min(end - guesses->mappings_when_listed, RECENT); n < end;
	     n++) {
		const struct mapping *mapping = &guesses->recent[n % RECENT];
		struct rgc_range mapped = { RGC_READ_ONCE(&mapping->start),
					    RGC_READ_ONCE(&mapping->end) };

		if (mapped.start <= addr && addr < mapped.end && RGC_READ_ONCE(&mapping->plain))
			range = mapped;
		else if (rgc_range_overlaps(mapped, range))
			range.end = range.start = 0;
	}
	*vma = (struct rgc_vma){ .range = range, .page_size = rgc_page_size() };
	return range.end;
}

/* This directory has a name for each VMA with a file behind it, as all shared memory has. */
static long look_for_file(struct rgc_range range)
{
	char path[64] = "", target;

	rgc_append(path, sizeof(path), "/proc/self/map_files/%lx-%lx", (unsigned long)range.start,
		   (unsigned long)range.end);
	return RGC_SYSCALL(SYS_readlinkat, AT_FDCWD, path, &target, 1);
}

/* Registering has cut any file's VMA to just this range. The last look shows that /proc answers. */
bool rgc_guess_confirm(struct rgc_range range)
{
	long found = look_for_file(range);

	if (found > 0)
		rgc_guess_give_up();
	return found == -ENOENT && rgc_uffd_is_one_vma(range) &&
	       look_for_file(guess.guesses->a_file) > 0;
}
