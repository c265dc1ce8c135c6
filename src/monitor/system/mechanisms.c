/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/system/mechanisms.h"

#include <errno.h>
#include <pthread.h>

#include "base/text.h"
#include "monitor/hooks/hooks.h"
#include "monitor/hooks/stubs.h"
#include "monitor/kdreg2/device.h"
#include "monitor/kdreg2/kdreg2.h"
#include "monitor/reloc/reloc.h"
#include "monitor/track/forks.h"
#include "monitor/track/gate.h"
#include "monitor/track/report.h"
#include "monitor/track/watchset.h"
#include "monitor/uffd/start.h"
#include "monitor/watch/gaps.h"
#include "monitor/watch/watch.h"
#include "os/vma.h"
#include "runtime/fork.h"
#include "runtime/object.h"
#include "sync/lock.h"

#define HOOKS REGCACHE_MECHANISM_HOOKS
#define UFFD REGCACHE_MECHANISM_UFFD
#define KDREG2 REGCACHE_MECHANISM_KDREG2

/* Between attempts to start a lost mechanism again. */
#define RETRY_NS 250000000

/* Fork wipes this. */
struct running {
	struct rgc_lock lock; /* for all else in this file; no hook or handler takes it */
	atomic_bool initialised;
	bool resuming; /* descriptors may be opened, though rgc_suspended is still set */
	_Atomic uint32_t live;
	_Atomic uint32_t lost; /* were live, and could not be started again */
	_Atomic uint64_t retry_ns;
};

/* Once `running` is set, written under its lock. A child inherits it, and restarts those in use. */
static struct mechanisms_state {
	struct running *_Atomic running;
	pthread_once_t fork_once;
	struct status {
		size_t users;
		char why[200];
	} hooks, uffd, reloc, kdreg2;
	/* What only the loader can tell, found out once. */
	struct rgc_libc libc;
	atomic_bool know_libc, is_pinned, see_allocator;
} mechanisms = { .fork_once = PTHREAD_ONCE_INIT };

static int start_hooks(char *why, size_t size)
{
	return rgc_hooks_start(&mechanisms.libc, why, size);
}

static const struct mechanism {
	uint32_t bit;
	const char *name;
	struct status *status;
	int (*start)(char *why, size_t size); /* NULL: not built */
	void (*stop)(void);
	bool (*is_intact)(void); /* optional */
} all[] = {
	{ HOOKS, "hooks", &mechanisms.hooks, start_hooks, rgc_hooks_stop, rgc_hooks_are_intact },
	{ UFFD, "userfaultfd", &mechanisms.uffd, rgc_uffd_start, rgc_uffd_stop, NULL },
#if RGC_WITH_RELOC
	{ REGCACHE_MECHANISM_RELOC, "reloc", &mechanisms.reloc, rgc_reloc_start, rgc_reloc_stop,
	  rgc_reloc_is_intact },
#else
	{ REGCACHE_MECHANISM_RELOC, "reloc", &mechanisms.reloc, NULL, NULL, NULL },
#endif
	{ KDREG2, "kdreg2", &mechanisms.kdreg2, rgc_kdreg2_start, rgc_kdreg2_stop,
	  rgc_kdreg2_is_intact },
};

#define FOR_EACH(m) for (const struct mechanism *(m) = all; (m) < all + RGC_COUNT(all); (m)++)

/* True if `auto` has the hooks, and either userfaultfd or no need or hope of it. */
static bool is_settled(const struct running *running)
{
	if (!(running->live & HOOKS) || running->lost & UFFD)
		return false;
	return running->live & UFFD ? !rgc_uffd_is_lost() : mechanisms.see_allocator;
}

static void set_live(struct running *running, uint32_t live)
{
	RGC_ASSERT_LOCKED(&running->lock);
	rgc_gate |= RGC_GATE_DEGRADED | RGC_GATE_CODE;
	running->live = live;
	running->lost &= ~live;
	if (!is_settled(running))
		return;
	rgc_gate &= ~(uint32_t)RGC_GATE_DEGRADED;
	if (!is_settled(running)) /* the descriptor may have been lost just now */
		rgc_gate |= RGC_GATE_DEGRADED;
}

static bool can_start(const struct mechanism *mechanism, char *why, size_t size)
{
	struct rgc_vma vma;
	int err = rgc_vma_find(NULL, (uintptr_t)&vma, &vma);

	if (!mechanism->start)
		rgc_append(why, size,
			   "left out of this build, by -Dreloc=false or for its processor");
	else if (mechanism->bit & RGC_DESCRIPTORS && rgc_suspended && !mechanisms.running->resuming)
		rgc_append(why, size, "suspended until regcache_resume()");
	else if (err)
		rgc_append(why, size, "/proc/self/maps cannot be read (%s); mount /proc",
			   rgc_error_text(err));
	else if (mechanism->bit & RGC_PATCHING && !mechanisms.know_libc)
		rgc_append(why, size, "the loader cannot be asked for libc after a raw fork");
	else if (mechanism->bit & RGC_PATCHING && !mechanisms.is_pinned)
		rgc_append(why, size, "this code might be unloaded; link it with -z nodelete");
	else if (mechanism->bit == REGCACHE_MECHANISM_RELOC && !mechanisms.see_allocator)
		rgc_append(why, size,
			   "a sanitizer, valgrind or a second libc unmaps memory through no GOT");
	return !why[0];
}

static void start(struct running *running, const struct mechanism *mechanism)
{
	char *why = mechanism->status->why;
	size_t size = sizeof(mechanism->status->why);
	bool was_lost;

	RGC_ASSERT_LOCKED(&running->lock);
	why[0] = '\0';
	if (!can_start(mechanism, why, size) || mechanism->start(why, size)) {
		/* Its monitor keeps nothing without it, as in a child that had no descriptor free.
		 */
		if (mechanism->bit == KDREG2 && (!rgc_suspended || running->resuming))
			running->lost |= KDREG2;
		return;
	}
	/* What was learnt without it may have changed unseen. */
	rgc_watchset_post(RGC_EVERYTHING, RGC_CHANGE_MAYBE);
	/* The hooks end the probing that some regions may have been relying on. */
	if (mechanism->bit == HOOKS && running->live & UFFD)
		rgc_report(RGC_EVERYTHING, RGC_CHANGE_MAYBE);
	was_lost = running->lost & mechanism->bit;
	set_live(running, running->live | mechanism->bit);
	if (was_lost) /* regions have been kept without it, for monitors that want it */
		rgc_report_maybe_changed(RGC_EVERYTHING);
}

/* A region may have been kept on its word, even for a monitor that did not ask for it. */
static void withdraw(struct running *running, const struct mechanism *mechanism)
{
	set_live(running, running->live & ~mechanism->bit);
	rgc_report_maybe_changed(RGC_EVERYTHING);
}

/* The monitors that go on without userfaultfd do not see such changes in any case. */
static void forget_unannounced(void)
{
	rgc_gate &= ~(uint32_t)RGC_GATE_SUSPECT;
	rgc_watchset_begin_grace();
	rgc_watchset_end_grace();
}

static void release_descriptors(void)
{
	rgc_watchset_lock();
	rgc_watch_release();
	rgc_watchset_unlock();
}

static void disown_descriptors(void)
{
	rgc_uffd_disown();
	rgc_kdreg2_disown();
	rgc_watch_release();
}

static void install_fork_handler(void)
{
	pthread_atfork(NULL, NULL, rgc_stubs_finish_patch);
	pthread_atfork(NULL, NULL, disown_descriptors);
	rgc_object_install_fork_handlers();
	rgc_forks_install_handlers();
	rgc_gaps_install_fork_handlers();
}

/* Takes the lock, and on the first call in a process starts what its parent had running. */
static struct running *enter(void)
{
	struct running *running = mechanisms.running;

	rgc_lock(&running->lock);
	if (running->initialised)
		return running;
	disown_descriptors();
	rgc_gate = RGC_GATE_ALWAYS | RGC_GATE_DEGRADED;
	FOR_EACH (mechanism)
		if (mechanism->status->users)
			start(running, mechanism);
	running->initialised = true;
	return running;
}

static void ask_loader(struct running *running)
{
	struct rgc_libc found;
	bool pinned, bypassed;

	if (mechanisms.know_libc || rgc_fork_was_raw())
		return;
	rgc_libc_find(&found);
	pinned = rgc_object_pin_self();
	bypassed = rgc_allocator_bypasses_libc();
	rgc_lock(&running->lock);
	mechanisms.libc = found;
	mechanisms.is_pinned = pinned;
	mechanisms.see_allocator = !bypassed;
	mechanisms.know_libc = true;
	rgc_unlock(&running->lock);
}

static size_t count_users(void)
{
	return mechanisms.hooks.users + mechanisms.uffd.users + mechanisms.reloc.users +
	       mechanisms.kdreg2.users;
}

int rgc_mechanisms_acquire(uint32_t wanted)
{
	struct running *running = RGC_WIPED_ONCE(mechanisms.running);

	if (!running || rgc_report_init())
		return -ENOMEM;
	if (!rgc_fork_was_raw())
		pthread_once(&mechanisms.fork_once, install_fork_handler);
	if (wanted & RGC_PATCHING)
		ask_loader(running);
	enter();
	if (!count_users())
		rgc_quirks_learn();
	FOR_EACH (mechanism) {
		if (!(wanted & mechanism->bit))
			continue;
		mechanism->status->users++;
		if (!(running->live & mechanism->bit))
			start(running, mechanism);
	}
	rgc_unlock(&running->lock);
	rgc_mechanisms_check_patches();
	return 0;
}

static void stop(struct running *running, const struct mechanism *mechanism)
{
	running->lost &= ~mechanism->bit;
	if (running->live & mechanism->bit) {
		withdraw(running, mechanism);
		mechanism->stop();
	}
	if (mechanism->bit == UFFD) /* whose thread would have done it */
		forget_unannounced();
}

void rgc_mechanisms_release(uint32_t wanted)
{
	struct running *running = enter();

	FOR_EACH (mechanism) {
		RGC_ASSERT(!(wanted & mechanism->bit) || mechanism->status->users > 0);
		if (wanted & mechanism->bit && !--mechanism->status->users)
			stop(running, mechanism);
	}
	if (!count_users()) {
		rgc_watchset_post(RGC_EVERYTHING, RGC_CHANGE_MAP);
		rgc_watchset_post(RGC_EVERYTHING, RGC_CHANGE_UNMAP);
		rgc_system_subscribers.has_own_watches = false;
		release_descriptors();
	}
	rgc_unlock(&running->lock);
}

/* The patches stay at work: they are only memory, and go on ending the keys of held regions. */
int rgc_mechanisms_suspend(void)
{
	struct running *running = RGC_WIPED_ONCE(mechanisms.running);

	if (!running || rgc_report_init())
		return -ENOMEM;
	enter();
	rgc_suspended = true;
	/* First: a get that finds userfaultfd withdrawn neither probes nor waits for its events. */
	rgc_report_maybe_changed(RGC_EVERYTHING);
	FOR_EACH (mechanism)
		if (mechanism->bit & RGC_DESCRIPTORS)
			stop(running, mechanism);
	release_descriptors();
	rgc_unlock(&running->lock);
	return 0;
}

/* The process may be on another kernel by now, with its VMAs made afresh. */
void rgc_mechanisms_resume(void)
{
	struct running *running = enter();

	rgc_quirks_learn();
	/* Nothing may be kept on the hooks alone while userfaultfd starts. */
	running->resuming = true;
	FOR_EACH (mechanism)
		if (mechanism->bit & RGC_DESCRIPTORS && mechanism->status->users)
			start(running, mechanism);
	running->resuming = false;
	rgc_suspended = false;
	rgc_report_maybe_changed(RGC_EVERYTHING);
	rgc_unlock(&running->lock);
}

void rgc_mechanisms_reinit_after_fork(void)
{
	if (!mechanisms.running->initialised)
		rgc_unlock(&enter()->lock);
}

uint32_t rgc_mechanisms_live(void)
{
	return mechanisms.running->live;
}

static bool needs_repair(const struct mechanism *mechanism)
{
	return mechanism->is_intact && rgc_mechanisms_live() & mechanism->bit &&
	       !mechanism->is_intact();
}

static void repair(struct running *running, const struct mechanism *mechanism)
{
	if (!needs_repair(mechanism))
		return;
	/* First: a get that finds the mechanism withdrawn does not wait for us. */
	rgc_report_maybe_changed(RGC_EVERYTHING);
	withdraw(running, mechanism);
	running->lost |= mechanism->bit;
	running->retry_ns = rgc_now_ns() + RETRY_NS;
	start(running, mechanism);
}

void rgc_mechanisms_check_patches(void)
{
	FOR_EACH (mechanism) {
		struct running *running;

		if (!needs_repair(mechanism))
			continue;
		running = enter();
		repair(running, mechanism);
		rgc_unlock(&running->lock);
	}
}

/* One of the two bits is raised throughout, and a hook that comes in between has the last word. */
void rgc_mechanisms_review_code(void)
{
	struct running *running = enter();
	bool safe = true;

	if (rgc_gate & RGC_GATE_CODE) {
		rgc_gate |= RGC_GATE_WRITABLE;
		rgc_gate &= ~(uint32_t)RGC_GATE_CODE;
		if (rgc_rests_on_patches(running->live & (HOOKS | UFFD))) {
			int err = rgc_hooks_check_read_only();

			safe = !err;
			if (err && err != -EACCES) /* the next get asks again */
				rgc_gate |= RGC_GATE_CODE;
			repair(running, &all[0]);
		}
		if (safe)
			rgc_gate &= ~(uint32_t)RGC_GATE_WRITABLE;
	}
	rgc_unlock(&running->lock);
}

static bool descriptor_is_lost(void)
{
	return rgc_mechanisms_live() & UFFD && rgc_uffd_is_lost();
}

/* It stays live and lost meanwhile, so that no monitor keeps a region on the hooks alone. */
static void replace_descriptor(struct running *running, const struct mechanism *mechanism)
{
	mechanism->stop();
	start(running, mechanism);
	if (!mechanism->status->why[0])
		return;
	running->lost |= mechanism->bit;
	withdraw(running, mechanism);
	forget_unannounced();
}

static bool recovery_is_due(void)
{
	const struct running *running = mechanisms.running;

	return descriptor_is_lost() || (running->lost && rgc_now_ns() >= running->retry_ns);
}

void rgc_mechanisms_recover(void)
{
	struct running *running;

	if (RGC_LIKELY(!recovery_is_due()))
		return;
	running = enter();
	if (recovery_is_due()) {
		FOR_EACH (mechanism)
			if (mechanism->bit == UFFD && descriptor_is_lost())
				replace_descriptor(running, mechanism);
			else if (running->lost & mechanism->bit)
				start(running, mechanism);
		running->retry_ns = rgc_now_ns() + RETRY_NS;
	}
	rgc_unlock(&running->lock);
}

uint32_t rgc_mechanisms_lost(void)
{
	return mechanisms.running->lost | (descriptor_is_lost() ? UFFD : 0u);
}

bool rgc_mechanisms_see_allocator(void)
{
	return mechanisms.see_allocator;
}

void rgc_mechanisms_explain(uint32_t missing, char *text, size_t size)
{
	struct running *running = enter();

	FOR_EACH (mechanism)
		if (missing & mechanism->bit && mechanism->status->why[0])
			rgc_append(text, size, "%s%s: %s", text[0] ? ". " : "", mechanism->name,
				   mechanism->status->why);
	rgc_unlock(&running->lock);
}
