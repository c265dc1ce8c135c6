/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/system/mechanisms.h"

#include <errno.h>
#include <pthread.h>

#include "base/text.h"
#include "monitor/hooks/hooks.h"
#include "monitor/reloc/reloc.h"
#include "monitor/track/gate.h"
#include "monitor/track/report.h"
#include "monitor/track/watchset.h"
#include "monitor/uffd/start.h"
#include "monitor/watch/watch.h"
#include "os/vma.h"
#include "runtime/fork.h"
#include "runtime/object.h"
#include "sync/lock.h"

#define BOTH (REGCACHE_MECHANISM_HOOKS | REGCACHE_MECHANISM_UFFD)

struct mechanism {
	uint32_t bit;
	const char *name;
	int (*start)(char *why, size_t size);
	void (*stop)(void);
	bool (*is_intact)(void); /* optional */
	size_t users;
	char why[200];
};

/* In memory that fork wipes. */
struct process {
	struct rgc_lock lock; /* for all else in this file; no hook or handler takes it */
	atomic_bool initialised;
	_Atomic uint32_t live;
};

static void *_Atomic memory;
static pthread_once_t fork_once = PTHREAD_ONCE_INIT;

/* What only the loader can tell, found out once. */
static struct rgc_libc libc;
static atomic_bool know_libc, is_pinned, see_allocator;

static int start_hooks(char *why, size_t size)
{
	return rgc_hooks_start(&libc, why, size);
}

static struct mechanism mechanisms[] = {
	{ .bit = REGCACHE_MECHANISM_HOOKS,
	  .name = "hooks",
	  .start = start_hooks,
	  .stop = rgc_hooks_stop,
	  .is_intact = rgc_hooks_are_intact },
	{ .bit = REGCACHE_MECHANISM_UFFD,
	  .name = "userfaultfd",
	  .start = rgc_uffd_start,
	  .stop = rgc_uffd_stop },
	{ .bit = REGCACHE_MECHANISM_RELOC,
	  .name = "reloc",
	  .start = rgc_reloc_start,
	  .stop = rgc_reloc_stop,
	  .is_intact = rgc_reloc_is_intact },
};

#define FOR_EACH(m)                                                                                \
	for (struct mechanism * (m) = mechanisms; (m) < mechanisms + RGC_COUNT(mechanisms); (m)++)

static void set_live(struct process *process, uint32_t live)
{
	if ((live & BOTH) != BOTH)
		rgc_gate |= RGC_GATE_DEGRADED;
	process->live = live;
	if ((live & BOTH) == BOTH)
		rgc_gate &= ~(uint32_t)RGC_GATE_DEGRADED;
}

static bool can_start(struct mechanism *mechanism)
{
	struct rgc_vma vma;
	int err = rgc_vma_find(NULL, (uintptr_t)&vma, &vma);

	if (err)
		rgc_append(mechanism->why, sizeof(mechanism->why),
			   "/proc/self/maps cannot be read (%s); mount /proc", rgc_error_text(err));
	else if (mechanism->bit & RGC_PATCHING && !know_libc)
		rgc_append(mechanism->why, sizeof(mechanism->why),
			   "the loader cannot be asked for libc after a raw fork");
	else if (mechanism->bit & RGC_PATCHING && !is_pinned)
		rgc_append(mechanism->why, sizeof(mechanism->why),
			   "this code might be unloaded; link it with -z nodelete");
	else if (mechanism->bit == REGCACHE_MECHANISM_RELOC && !see_allocator)
		rgc_append(mechanism->why, sizeof(mechanism->why),
			   "a sanitizer, valgrind or a second libc unmaps memory through no GOT");
	return !mechanism->why[0];
}

static void start(struct process *process, struct mechanism *mechanism)
{
	mechanism->why[0] = '\0';
	if (!can_start(mechanism) || mechanism->start(mechanism->why, sizeof(mechanism->why)))
		return;
	/* What was learnt without it may have changed unseen. */
	rgc_watchset_post(RGC_EVERYTHING, RGC_CHANGE_MAYBE);
	/* The hooks end the probing that some regions may have been relying on. */
	if (mechanism->bit == REGCACHE_MECHANISM_HOOKS && process->live & REGCACHE_MECHANISM_UFFD)
		rgc_report(RGC_EVERYTHING, RGC_CHANGE_MAYBE);
	set_live(process, process->live | mechanism->bit);
}

/* A region may have been kept on its word, even for a monitor that did not ask for it. */
static void withdraw(struct process *process, const struct mechanism *mechanism)
{
	set_live(process, process->live & ~mechanism->bit);
	rgc_report_maybe_changed(RGC_EVERYTHING);
}

static void disown_descriptors(void)
{
	rgc_uffd_disown();
	rgc_watch_release();
}

static void install_fork_handler(void)
{
	pthread_atfork(NULL, NULL, disown_descriptors);
}

/* Takes the lock, and on the first call in a process starts what its parent had running. */
static struct process *enter(void)
{
	struct process *process = memory;

	rgc_lock(&process->lock);
	if (process->initialised)
		return process;
	disown_descriptors();
	rgc_gate = RGC_GATE_ALWAYS | RGC_GATE_DEGRADED;
	FOR_EACH (mechanism)
		if (mechanism->users)
			start(process, mechanism);
	process->initialised = true;
	return process;
}

static void ask_loader(struct process *process)
{
	struct rgc_libc found;
	bool pinned, bypassed;

	if (know_libc || rgc_fork_was_raw())
		return;
	rgc_libc_find(&found);
	pinned = rgc_object_pin_self();
	bypassed = rgc_allocator_bypasses_libc();
	rgc_lock(&process->lock);
	libc = found;
	is_pinned = pinned;
	see_allocator = !bypassed;
	know_libc = true;
	rgc_unlock(&process->lock);
}

int rgc_mechanisms_acquire(uint32_t wanted)
{
	struct process *process = rgc_wiped_once(&memory, sizeof(*process));

	if (!process || rgc_watch_init())
		return -ENOMEM;
	if (!rgc_fork_was_raw())
		pthread_once(&fork_once, install_fork_handler);
	if (wanted & RGC_PATCHING)
		ask_loader(process);
	enter();
	FOR_EACH (mechanism) {
		if (!(wanted & mechanism->bit))
			continue;
		mechanism->users++;
		if (!(process->live & mechanism->bit))
			start(process, mechanism);
	}
	rgc_unlock(&process->lock);
	rgc_mechanisms_check_patches();
	return 0;
}

void rgc_mechanisms_release(uint32_t wanted)
{
	struct process *process = enter();
	size_t users = 0;

	FOR_EACH (mechanism) {
		if (wanted & mechanism->bit && !--mechanism->users &&
		    process->live & mechanism->bit) {
			withdraw(process, mechanism);
			mechanism->stop();
			/* Threads' stacks must stay uncacheable for as long as reloc runs. */
			if (mechanism->bit == REGCACHE_MECHANISM_UFFD &&
			    !(process->live & REGCACHE_MECHANISM_RELOC)) {
				/* No event will come to say that an uncacheable range has gone. */
				rgc_watchset_lock();
				rgc_watchset_reset();
				rgc_watchset_unlock();
			}
		}
		users += mechanism->users;
	}
	if (!users) {
		rgc_watchset_post(RGC_EVERYTHING, RGC_CHANGE_UNMAP);
		rgc_watch_release();
	}
	rgc_unlock(&process->lock);
}

void rgc_mechanisms_reinit_after_fork(void)
{
	const struct process *process = memory;

	if (!process->initialised)
		rgc_unlock(&enter()->lock);
}

uint32_t rgc_mechanisms_live(void)
{
	const struct process *process = memory;

	return process->live;
}

static bool needs_repair(const struct mechanism *mechanism)
{
	return mechanism->is_intact && rgc_mechanisms_live() & mechanism->bit &&
	       !mechanism->is_intact();
}

void rgc_mechanisms_check_patches(void)
{
	FOR_EACH (mechanism) {
		struct process *process;

		if (!needs_repair(mechanism))
			continue;
		process = enter();
		if (needs_repair(mechanism)) {
			/* First: a get that finds the mechanism withdrawn does not wait for us. */
			rgc_report_maybe_changed(RGC_EVERYTHING);
			withdraw(process, mechanism);
			start(process, mechanism);
		}
		rgc_unlock(&process->lock);
	}
}

bool rgc_mechanisms_see_allocator(void)
{
	return see_allocator;
}

void rgc_mechanisms_explain(uint32_t missing, char *text, size_t size)
{
	struct process *process = enter();

	FOR_EACH (mechanism)
		if (missing & mechanism->bit && mechanism->why[0])
			rgc_append(text, size, "%s%s: %s", text[0] ? ". " : "", mechanism->name,
				   mechanism->why);
	rgc_unlock(&process->lock);
}
