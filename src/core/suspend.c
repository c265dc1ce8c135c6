/* SPDX-License-Identifier: BSD-2-Clause */
/* Around a checkpoint: leaves nothing of ours in the process but memory, and starts again. */
#include "core/process.h"
#include "core/reap.h"
#include "monitor/system/mechanisms.h"
#include "os/syscall.h"

/* Only the thread that has set `*busy`, which fork wipes, uses the rest. A child inherits that. */
static struct suspension_state {
	atomic_bool *_Atomic busy;
	uint64_t since_ns;
} suspension;

/* No lock, since dereg() runs meanwhile. Returns 0 with `*busy` set. */
static int enter(bool to_suspend)
{
	/* This may be the reaper, which would wait for itself. */
	if (rgc_thread.callbacks)
		return -EDEADLK;
	if (!RGC_WIPED_ONCE(suspension.busy))
		return -ENOMEM;
	if (atomic_exchange(suspension.busy, true))
		return -EBUSY;
	if (rgc_suspended != to_suspend) {
		rgc_cancel_off();
		return 0;
	}
	*suspension.busy = false;
	return -EALREADY;
}

static void leave(void)
{
	*suspension.busy = false;
	rgc_cancel_restore();
}

static void suspend_cache(void *unused, struct regcache *cache)
{
	(void)unused;
	rgc_reaper_suspend(cache);
	rgc_drop_regions(cache);
}

int regcache_suspend(void)
{
	int err = enter(true);

	if (err)
		return err;
	err = rgc_mechanisms_suspend();
	if (!err) {
		rgc_for_each_cache(suspend_cache, NULL);
		rgc_allow_workers(false);
	}
	suspension.since_ns = rgc_now_ns();
	leave();
	return err;
}

static void resume_cache(void *unused, struct regcache *cache)
{
	(void)unused;
	rgc_reaper_resume(cache);
}

int regcache_resume(void)
{
	int err = enter(false);

	if (err)
		return err;
	rgc_clock_continue(suspension.since_ns);
	rgc_fork_rearm();
	rgc_for_each_cache(resume_cache, NULL);
	rgc_mechanisms_resume();
	rgc_allow_workers(true);
	leave();
	return 0;
}
