/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/uffd/grace.h"

#include "monitor/track/watchset.h"
#include "os/memory.h"
#include "os/syscall.h"

#define MS UINT64_C(1000000)
#define BETWEEN_PERIODS_NS (10 * MS)
#define BETWEEN_LOOKS_NS (2 * MS)
#define LONGEST_PAUSE_NS (100 * MS)
#define TIME_SHARE 20	  /* a pause is this many times the work before it, up to the longest */
#define LOOKS_IN_A_STEP 4 /* an event waits for them */

/*
 * In place of `first`, in a process with many threads. It is the userfaultfd thread's, which must
 * unmap nothing that may be watched, so the next such thread takes it over, in a child too.
 */
static struct grace_state {
	struct rgc_task *_Atomic tasks;
	_Atomic size_t room;
} more;

static struct rgc_task *tasks_of(struct rgc_grace *grace)
{
	return more.room ? more.tasks : grace->first;
}

static long list_threads(struct rgc_grace *grace)
{
	for (;;) {
		size_t room = rgc_max(more.room, RGC_GRACE_FIRST_ROOM);
		long count = rgc_task_list(tasks_of(grace), room);
		struct rgc_task *larger =
			count == -ENOSPC ? rgc_map(4 * room * sizeof(*larger)) : NULL;

		if (!larger)
			return count;
		more.tasks = larger;
		more.room = 4 * room;
	}
}

/* Each of these returns the least pause before the next step. */

static uint64_t begin(struct rgc_grace *grace, uint64_t now)
{
	long count;

	rgc_watchset_begin_grace();
	count = list_threads(grace);
	if (count < 0)
		return count == -EAGAIN ? BETWEEN_LOOKS_NS : LONGEST_PAUSE_NS;
	grace->count = (size_t)count;
	grace->next = 0;
	grace->began_ns = now;
	return 0;
}

static uint64_t look(struct rgc_grace *grace, uint64_t now)
{
	long self = RGC_SYSCALL(SYS_gettid, 0);
	struct rgc_task *tasks = tasks_of(grace);

	for (int i = 0; i < LOOKS_IN_A_STEP && grace->next < grace->count; i++)
		if (tasks[grace->next].id == self ||
		    rgc_task_has_moved_on(&tasks[grace->next], true))
			tasks[grace->next] = tasks[--grace->count];
		else
			grace->next++;
	if (grace->next < grace->count)
		return 0;
	grace->next = 0;
	if (grace->count)
		return BETWEEN_LOOKS_NS + (now - grace->began_ns) / 8;
	rgc_watchset_end_grace();
	grace->began_ns = 0;
	return BETWEEN_PERIODS_NS;
}

void rgc_grace_request(struct rgc_grace *grace)
{
	if (!grace->due_ns)
		grace->due_ns = rgc_now_ns() + BETWEEN_LOOKS_NS;
}

void rgc_grace_step(struct rgc_grace *grace)
{
	uint64_t start = grace->due_ns ? rgc_now_ns() : 0, pause;

	if (!start || start < grace->due_ns)
		return;
	if (!grace->began_ns && rgc_watchset_is_current() && !rgc_watchset_has_discards()) {
		grace->due_ns = 0;
		return;
	}
	pause = grace->began_ns ? look(grace, start) : begin(grace, start);
	grace->due_ns = rgc_now_ns();
	grace->spent_ns += grace->due_ns - start;
	if (pause) {
		grace->due_ns +=
			rgc_min(rgc_max(pause, TIME_SHARE * grace->spent_ns), LONGEST_PAUSE_NS);
		grace->spent_ns = 0;
	}
}
