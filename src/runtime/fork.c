/* SPDX-License-Identifier: BSD-2-Clause */
#include "runtime/fork.h"

#include <pthread.h>
#include <string.h>

#include "os/memory.h"
#include "os/syscall.h"
#include "sync/lock.h"

/*
 * Emulators accept MADV_WIPEONFORK and ignore it. So the areas are listed too, for fork()'s child
 * handler to wipe. This header stands at the start of each mapping, which is not wiped.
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
} forks = { .handler_once = PTHREAD_ONCE_INIT };

static void after_fork_in_child(void)
{
	struct process *self = forks.process;

	if (self->libc_is_sound) {
		for (struct area *area = forks.areas; area; area = area->next)
			memset(area->wiped, 0, area->size);
		memset(self, 0, sizeof(*self));
	}
	self->libc_is_sound = true;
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
		if (RGC_SYSCALL(SYS_madvise, fresh, sizeof(*fresh), RGC_MADV_WIPEONFORK) ||
		    !atomic_compare_exchange_strong(&forks.process, &expected, fresh))
			rgc_unmap(fresh, sizeof(*fresh));
		if (!forks.process)
			return NULL;
	}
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
	if (RGC_SYSCALL(SYS_madvise, area->wiped, area->size, RGC_MADV_WIPEONFORK)) {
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

void *rgc_wiped_once(void *_Atomic *object, size_t size)
{
	void *expected = NULL, *fresh;

	if (!*object) {
		fresh = rgc_wiped_map(size, 0);
		if (fresh && !atomic_compare_exchange_strong(object, &expected, fresh))
			rgc_wiped_unmap(fresh, size, 0);
	}
	return *object;
}

bool rgc_fork_was_raw(void)
{
	struct process *self = forks.process;

	return self && !self->libc_is_sound;
}
