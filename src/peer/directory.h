/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The directory: memory that an owner writes and its peers read, listing what it exports.
 *
 * There are two sorted tables. The owner rewrites the one that is not current and then advances
 * `generation`; a reader tries again if that moved under it. So no reader ever waits for an owner,
 * which may be stopped or killed at any instruction.
 */
#pragma once

#include <linux/futex.h>
#include <pthread.h>

#include "peer/proc.h"

#define RGC_EXPORTS_MAX 4096
#define RGC_ALIVE_WORDS 12

struct rgc_export {
	uint64_t addr, len;
	uint64_t id; /* from 1, and never used again */
	uint64_t offset;
	struct rgc_file file;
	uint32_t slot; /* below RGC_EXPORTS_MAX, and unique among those listed */
	uint32_t writable;
};

#define RGC_EXPORT_WORDS (sizeof(struct rgc_export) / sizeof(uint64_t))

struct rgc_export_table {
	_Alignas(64) _Atomic uint64_t count;
	_Atomic uint64_t rows[RGC_EXPORTS_MAX][RGC_EXPORT_WORDS];
};

/* A copy flushes the L1 cache, so what each transfer reads first is packed into one line. */
struct rgc_directory {
	/*
	 * A robust mutex that the owner's main thread holds for good. The kernel wipes the thread's
	 * id from it at exit and exec, so a peer tells with one load that the owner is still there.
	 */
	union {
		pthread_mutex_t mutex;
		_Atomic uint32_t words[RGC_ALIVE_WORDS];
	} alive_mutex;
	_Atomic uint8_t alive_word; /* 1 + the index of the word that holds the id; 0: not yet */
	_Atomic bool any_maybe_unmapped;
	_Atomic uint32_t withdrawals;
	_Atomic uint64_t generation;
	uint64_t nonce;
	/* By slot: the newest export whose range the owner may have unmapped without a word. */
	_Atomic uint64_t maybe_unmapped[RGC_EXPORTS_MAX];
	struct rgc_export_table tables[2];
};

/* Returns the directory's descriptor. */
int rgc_directory_create(uint64_t nonce, struct rgc_directory **directory);
/* Does nothing unless the main thread calls it. Calls must not overlap. */
void rgc_directory_take_alive_mutex(struct rgc_directory *directory);
/* Lists `entry`, unless it is NULL, in place of all that overlap the range. One writer at once. */
void rgc_directory_replace(struct rgc_directory *directory, uintptr_t addr, size_t len,
			   const struct rgc_export *entry);
/* Marks the exports that overlap the range as maybe unmapped. Safe in a signal handler. */
void rgc_directory_note_unmap(struct rgc_directory *directory, uintptr_t addr, size_t len);

int rgc_directory_open(pid_t pid, const struct rgc_file *file, uint64_t nonce,
		       const struct rgc_directory **directory);
void rgc_directory_close(const struct rgc_directory *directory);
/* Finds the lowest export that ends above `addr`. */
bool rgc_directory_next(const struct rgc_directory *directory, uintptr_t addr,
			struct rgc_export *entry);
bool rgc_directory_lists(const struct rgc_directory *directory, const struct rgc_export *entry);

/* False proves nothing: the owner may never have taken the mutex. */
static inline bool rgc_directory_is_alive(const struct rgc_directory *directory)
{
	uint32_t word = directory->alive_word - 1u;

	return word < RGC_ALIVE_WORDS && directory->alive_mutex.words[word] & FUTEX_TID_MASK;
}

static inline bool rgc_directory_maybe_unmapped(const struct rgc_directory *directory,
						const struct rgc_export *entry)
{
	return directory->any_maybe_unmapped &&
	       directory->maybe_unmapped[entry->slot % RGC_EXPORTS_MAX] >= entry->id;
}
