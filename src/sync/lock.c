/* SPDX-License-Identifier: BSD-2-Clause */
#include "sync/lock.h"

#include <linux/futex.h>
#include <time.h>

#include "os/syscall.h"

#define SPINS 128

#if RGC_WITH_ASSERTIONS
RGC_TLS uint32_t rgc_locks_held;
#endif

void rgc_futex_wait(_Atomic uint32_t *word, uint32_t value, uint32_t timeout_ms)
{
	struct timespec limit = { timeout_ms / 1000, timeout_ms % 1000 * 1000000L };

	RGC_SYSCALL(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, timeout_ms ? &limit : NULL);
}

void rgc_futex_wake(_Atomic uint32_t *word, int waiters)
{
	RGC_SYSCALL(SYS_futex, word, FUTEX_WAKE_PRIVATE, waiters);
}

bool rgc_spin_while(_Atomic uint32_t *word, uint32_t value)
{
	for (int i = 0; i < SPINS; i++) {
		if (atomic_load(word) != value)
			return true;
#if defined(__x86_64__)
		__builtin_ia32_pause();
#elif defined(__aarch64__)
		__asm__ volatile("yield");
#endif
	}
	return false;
}

void rgc_lock_slowly(struct rgc_lock *lock)
{
	RGC_ASSERT(!rgc_lock_is_ours(lock));
	if (rgc_spin_while(&lock->word, RGC_LOCK_HELD) && rgc_trylock(lock))
		return;
	while (atomic_exchange(&lock->word, RGC_LOCK_WANTED) != RGC_LOCK_FREE)
		rgc_futex_wait(&lock->word, RGC_LOCK_WANTED, 0);
	rgc_lock_note(lock, true);
}
