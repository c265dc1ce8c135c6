/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A lock whose zero state is "free", so that it can live in memory that fork() wipes, and that can
 * be tried from a signal handler.
 */
#pragma once

#include "base/base.h"

enum {
	RGC_LOCK_FREE,
	RGC_LOCK_HELD,
	RGC_LOCK_WANTED
};

struct rgc_lock {
	_Atomic uint32_t word;
};

/* Sleeps while `word` holds `value`, but may return early. `timeout_ms` 0: no limit. */
void rgc_futex_wait(_Atomic uint32_t *word, uint32_t value, uint32_t timeout_ms);
void rgc_futex_wake(_Atomic uint32_t *word, int waiters);
/* Spins briefly. True if `word` stopped holding `value` meanwhile. */
bool rgc_spin_while(_Atomic uint32_t *word, uint32_t value);
void rgc_lock_slowly(struct rgc_lock *lock);

static inline bool rgc_trylock(struct rgc_lock *lock)
{
	uint32_t expected = RGC_LOCK_FREE;

	return atomic_compare_exchange_strong(&lock->word, &expected, RGC_LOCK_HELD);
}

static inline void rgc_lock(struct rgc_lock *lock)
{
	if (RGC_UNLIKELY(!rgc_trylock(lock)))
		rgc_lock_slowly(lock);
}

static inline void rgc_unlock(struct rgc_lock *lock)
{
	if (RGC_UNLIKELY(atomic_exchange(&lock->word, RGC_LOCK_FREE) == RGC_LOCK_WANTED))
		rgc_futex_wake(&lock->word, 1);
}
