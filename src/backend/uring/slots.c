/* SPDX-License-Identifier: BSD-2-Clause */
#include "slots.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define WORD_BITS 64u

/* A process is named by its PID namespace (0 if that is unknown) and its pid there. */
#define PROCESS(space, pid) ((uint64_t)(space) << 32 | (uint32_t)(pid))
#define PROCESS_SPACE(process) ((uint32_t)((process) >> 32))
#define PROCESS_PID(process) ((pid_t)(uint32_t)(process))

struct shared {
	atomic_bool shut;
	atomic_bool forked;	  /* a process other than the creator has come for a slot */
	_Atomic uint64_t words[]; /* a bit for each slot that is taken; then each slot's process */
};

struct rgc_slots {
	struct shared *shared;
	_Atomic uint64_t *taken, *owners;
	unsigned count, word_count;
	uint64_t creator;
	_Atomic uint64_t self; /* saves a path lookup for as long as the pid stays the same */
};

static uint64_t process_identify(void)
{
	struct stat space;

	return PROCESS(stat("/proc/self/ns/pid", &space) ? 0 : space.st_ino, getpid());
}

static uint64_t process_self(struct rgc_slots *slots)
{
	uint64_t self = slots->self;

	if (PROCESS_PID(self) == getpid())
		return self;
	self = process_identify();
	slots->shared->forked = true;
	slots->self = self;
	return self;
}

/* Any doubt counts as alive: a pid means nothing outside its namespace. */
static bool process_exited(uint64_t process, uint64_t self)
{
	return PROCESS_SPACE(self) && PROCESS_SPACE(process) == PROCESS_SPACE(self) &&
	       kill(PROCESS_PID(process), 0) && errno == ESRCH;
}

static size_t shared_size(const struct rgc_slots *slots)
{
	return sizeof(struct shared) + (slots->word_count + slots->count) * sizeof(uint64_t);
}

struct rgc_slots *rgc_slots_create(unsigned count)
{
	struct rgc_slots *slots = calloc(1, sizeof(*slots));

	if (!slots)
		return NULL;
	slots->count = count;
	slots->word_count = (count + WORD_BITS - 1) / WORD_BITS;
	slots->shared = mmap(NULL, shared_size(slots), PROT_READ | PROT_WRITE,
			     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (slots->shared == MAP_FAILED) {
		free(slots);
		return NULL;
	}
	slots->taken = slots->shared->words;
	slots->owners = slots->taken + slots->word_count;
	slots->self = slots->creator = process_identify();
	return slots;
}

void rgc_slots_destroy(struct rgc_slots *slots)
{
	munmap(slots->shared, shared_size(slots));
	free(slots);
}

static int take_bit(struct rgc_slots *slots)
{
	for (unsigned i = 0; i < slots->word_count; i++) {
		uint64_t word = slots->taken[i];

		while (~word) {
			unsigned slot = i * WORD_BITS + (unsigned)__builtin_ctzll(~word);

			if (slot >= slots->count)
				break;
			if (atomic_compare_exchange_weak(&slots->taken[i], &word,
							 word | UINT64_C(1) << slot % WORD_BITS))
				return (int)slot;
		}
	}
	return -ENOSPC;
}

int rgc_slots_take(struct rgc_slots *slots)
{
	uint64_t self = process_self(slots);
	int slot = take_bit(slots);

	if (slot < 0)
		return slot;
	slots->owners[slot] = self;
	/* Either we see the flag, or rgc_slots_shut() sees our bit. */
	if (slots->shared->shut) {
		rgc_slots_release(slots, (unsigned)slot);
		return -ESHUTDOWN;
	}
	return slot;
}

void rgc_slots_release(struct rgc_slots *slots, unsigned slot)
{
	slots->owners[slot] = 0;
	slots->taken[slot / WORD_BITS] &= ~(UINT64_C(1) << slot % WORD_BITS);
}

int rgc_slots_adopt(struct rgc_slots *slots, unsigned from)
{
	uint64_t self, alive = 0;

	if (!slots->shared->forked)
		return -ENOENT;
	self = process_identify();
	for (unsigned slot = from; slot < slots->count; slot++) {
		uint64_t owner = slots->owners[slot];

		if (!owner || owner == self || owner == alive)
			continue;
		if (!process_exited(owner, self))
			alive = owner;
		else if (atomic_compare_exchange_strong(&slots->owners[slot], &owner, self))
			return (int)slot;
	}
	return -ENOENT;
}

bool rgc_slots_shut(struct rgc_slots *slots)
{
	if (process_identify() != slots->creator)
		return false;
	slots->shared->shut = true;
	for (unsigned i = 0; i < slots->word_count; i++) {
		if (slots->taken[i]) {
			slots->shared->shut = false;
			return false;
		}
	}
	return true;
}
