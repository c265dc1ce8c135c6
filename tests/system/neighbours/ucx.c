/* SPDX-License-Identifier: BSD-2-Clause */
/* UCX's memory events. It never removes its patches. */
#include <ucm/api/ucm.h>

#include "neighbour.h"

static void on_unmap(ucm_event_type_t type, ucm_event_t *event, void *arg)
{
	(void)type;
	(void)arg;
	heard_of(event->vm_unmapped.address, event->vm_unmapped.size);
}

static bool start(void)
{
	return ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, 1000, on_unmap, NULL) == UCS_OK;
}

static void stop(void)
{
	ucm_unset_event_handler(UCM_EVENT_VM_UNMAPPED, on_unmap, NULL);
}

const struct neighbour neighbour = { start, stop, true, await_news, had_news };
