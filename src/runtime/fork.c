/* SPDX-License-Identifier: BSD-2-Clause */
#include "runtime/fork.h"

#include <pthread.h>
#include <string.h>

#include "os/memory.h"
#include "os/syscall.h"
#include "sync/lock.h"

#define STAGGERED_LINES 16

/*
 * Emulators accept MADV_WIPEONFORK and ignore it, and sandboxes refuse it. So the areas are listed
 * too, for the child to wipe. This header stands at the start of each mapping, which is not wiped.
 */
struct area {
	struct area *_Atomic next;
	char *wiped;
	size_t size;
};

struct process {
	struct rgc_lock lock; /* for changes to `areas`, which is whole after each store */
	bool libc_is_sound;
};

/* A forked child inherits this, and finds `*process` and the areas wiped. */
static struct fork_state {
	struct area *_Atomic areas;
	struct process *_Atomic process;
	pthread_once_t handler_once;
	_Atomic long owner; /* where nothing is wiped for us: the process whose state this is */
	_Atomic uint32_t singletons; /* made by rgc_wiped_once() */
} forks = { .handler_once = PTHREAD_ONCE_INIT };

static void wipe(void)
{
	for (struct area *area = forks.areas; area; area = area->next)
		memset(area->wiped, 0, area->size);
	if (forks.process)
		memset(forks.process, 0, sizeof(*forks.process));
}

static void after_fork_in_child(void)
{
	struct process *self = forks.process;

	if (self->libc_is_sound || forks.owner)
		wipe();
	self->libc_is_sound = true;
	if (forks.owner)
		forks.owner = RGC_SYSCALL(SYS_getpid, 0);
}

bool rgc_fork_needs_checks(void)
{
	return forks.owner;
}

void rgc_fork_check(void)
{
	long owner = forks.owner, self = owner ? RGC_SYSCALL(SYS_getpid, 0) : 0;

	/* While one thread wipes, the owner is minus the process's number. */
	while (RGC_UNLIKELY(owner != self) && self > 0) {
		if (owner == -self) {
			rgc_nap(RGC_NAP_NS);
		} else if (atomic_compare_exchange_strong(&forks.owner, &owner, -self)) {
			wipe();
			forks.owner = self;
		}
		owner = forks.owner;
	}
}

/* Where the kernel will not, the child must find out for itself. */
static bool wipe_on_fork(void *addr, size_t size)
{
	long err = RGC_SYSCALL(SYS_madvise, addr, size, RGC_MADV_WIPEONFORK), none = 0;

	if (err == -ENOMEM || err == -EAGAIN)
		return false;
	if (err)
		atomic_compare_exchange_strong(&forks.owner, &none, RGC_SYSCALL(SYS_getpid, 0));
	return true;
}

static void install_handler(void)
{
	/* If this fails, every fork counts as raw, which is safe. */
	pthread_atfork(NULL, NULL, after_fork_in_child);
}

static struct process *this_process(void)
{
	struct process *expected = NULL, *fresh;

	if (!forks.process) {
		fresh = rgc_map(sizeof(*fresh));
		if (!fresh)
			return NULL;
		fresh->libc_is_sound = true;
		if (!wipe_on_fork(fresh, sizeof(*fresh)) ||
		    !atomic_compare_exchange_strong(&forks.process, &expected, fresh))
			rgc_unmap(fresh, sizeof(*fresh));
		if (!forks.process)
			return NULL;
	}
	rgc_fork_check();
	pthread_once(&forks.handler_once, install_handler);
	return forks.process;
}

static size_t head_size(size_t kept)
{
	return rgc_round_up(sizeof(struct area) + kept, rgc_page_size());
}

void *rgc_wiped_map(size_t size, size_t kept)
{
	struct process *self = this_process();
	size_t head = head_size(kept);
	struct area *area = self ? rgc_map(head + size - kept) : NULL;

	if (!area)
		return NULL;
	area->wiped = (char *)area + head;
	area->size = size - kept;
	if (!wipe_on_fork(area->wiped, area->size)) {
		rgc_unmap(area, head + area->size);
		return NULL;
	}
	rgc_lock(&self->lock);
	area->next = forks.areas;
	forks.areas = area;
	rgc_unlock(&self->lock);
	return area->wiped - kept;
}

void rgc_wiped_unmap(void *object, size_t size, size_t kept)
{
	size_t head = head_size(kept);
	struct area *area = (struct area *)(void *)((char *)object + kept - head);
	struct area *_Atomic *link = &forks.areas;
	struct process *self = forks.process;

	rgc_lock(&self->lock);
	while (*link != area)
		link = &(*link)->next;
	*link = area->next;
	rgc_unlock(&self->lock);
	rgc_unmap(area, head + size - kept);
}

/* At one offset in their pages, two of these can evict each other from the L1 cache. */
void *rgc_wiped_once(void *_Atomic *object, size_t size)
{
	rgc_fork_check();
	if (!*object) {
		size_t skip = (1 + forks.singletons++ % STAGGERED_LINES) * RGC_LINE;
		char *fresh = rgc_wiped_map(skip + size, 0);
		void *expected = NULL;

		if (fresh && !atomic_compare_exchange_strong(object, &expected, fresh + skip))
			rgc_wiped_unmap(fresh, skip + size, 0);
	}
	return *object;
}

void rgc_fork_rearm(void)
{
	struct process *self = forks.process;

	rgc_lock(&self->lock);
	wipe_on_fork(self, sizeof(*self));
	for (struct area *area = forks.areas; area; area = area->next)
		wipe_on_fork(area->wiped, area->size);
	rgc_unlock(&self->lock);
}

bool rgc_fork_was_raw(void)
{
	struct process *self = forks.process;

	return self && !self->libc_is_sound;
}
