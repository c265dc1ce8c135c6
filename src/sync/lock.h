/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A lock whose zero state is "free", so that it can live in memory that fork() wipes, and that can
 * be tried from a signal handler.
 */
#pragma once

#include "os/assert.h"

enum {
	RGC_LOCK_FREE,
	RGC_LOCK_HELD,
	RGC_LOCK_WANTED
};

struct rgc_lock {
	_Atomic uint32_t word;
#if RGC_WITH_ASSERTIONS
	const void *owner; /* its rgc_locks_held */
#endif
};

#if RGC_WITH_ASSERTIONS
/* Each thread's own. A signal handler leaves it as it found it. */
extern RGC_HIDDEN RGC_TLS uint32_t rgc_locks_held;

static inline void rgc_lock_note(struct rgc_lock *lock, bool taken)
{
	RGC_WRITE_ONCE(&lock->owner, taken ? &rgc_locks_held : NULL);
	rgc_locks_held += taken ? 1 : UINT32_MAX;
}

#define rgc_lock_is_ours(lock) (RGC_READ_ONCE(&(lock)->owner) == &rgc_locks_held)
#define RGC_ASSERT_NO_LOCKS() RGC_ASSERT(rgc_locks_held == 0)
#else
#define rgc_lock_note(lock, taken) ((void)0)
#define rgc_lock_is_ours(lock) ((lock)->word != RGC_LOCK_FREE)
#define RGC_ASSERT_NO_LOCKS() ((void)0)
#endif
#define RGC_ASSERT_LOCKED(lock) RGC_ASSERT(rgc_lock_is_ours(lock))

/* Sleeps while `word` holds `value`, but may return early. `timeout_ms` 0: no limit. */
void rgc_futex_wait(_Atomic uint32_t *word, uint32_t value, uint32_t timeout_ms);
void rgc_futex_wake(_Atomic uint32_t *word, int waiters);
/* Spins briefly. True if `word` stopped holding `value` meanwhile. */
bool rgc_spin_while(_Atomic uint32_t *word, uint32_t value);
void rgc_lock_slowly(struct rgc_lock *lock);

static inline bool rgc_trylock(struct rgc_lock *lock)
{
	uint32_t expected = RGC_LOCK_FREE;

	if (!atomic_compare_exchange_strong(&lock->word, &expected, RGC_LOCK_HELD))
		return false;
	rgc_lock_note(lock, true);
	return true;
}

static inline void rgc_lock(struct rgc_lock *lock)
{
	if (RGC_UNLIKELY(!rgc_trylock(lock)))
		rgc_lock_slowly(lock);
}

static inline void rgc_unlock(struct rgc_lock *lock)
{
	RGC_ASSERT_LOCKED(lock);
	rgc_lock_note(lock, false);
	if (RGC_UNLIKELY(atomic_exchange(&lock->word, RGC_LOCK_FREE) == RGC_LOCK_WANTED))
		rgc_futex_wake(&lock->word, 1);
}
