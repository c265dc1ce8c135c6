// SPDX-License-Identifier: BSD-2-Clause
/* The registrations that are passed through, and their count. */
#include "pass.h"

#include <errno.h>
#include <pthread.h>

#include "passed.h"

static const char *const reason_names[VERBS_REASONS] = {
	[VERBS_DOMAIN] = "domain",	   [VERBS_LIBFABRIC] = "libfabric",
	[VERBS_ON_DEMAND] = "on_demand",   [VERBS_WINDOWS] = "windows",
	[VERBS_FLAGS] = "flags",	   [VERBS_OFFSETS] = "offsets",
	[VERBS_EMPTY] = "empty",	   [VERBS_DEVICE] = "device",
	[VERBS_ATTRIBUTES] = "attributes", [VERBS_REREG] = "rereg",
	[VERBS_FAILED] = "failed",
};

_Static_assert(VERBS_REASONS <= RGC_PASSED_REASONS, "each reason has a count");

/* For all domains together, and set once. */
static struct {
	pthread_once_t once;
	struct rgc_passed passed;
	char name[RGC_HOST_NAME_SIZE];
} counts = { .once = PTHREAD_ONCE_INIT };

static void start_counting(void)
{
	rgc_host_name("ibverbs", "all", counts.name);
	rgc_passed_init(&counts.passed, reason_names);
}

__attribute__((destructor)) static void print_counts(void)
{
	rgc_passed_print(&counts.passed, counts.name);
}

static struct ibv_mr *call_real(const struct verbs_call *call)
{
	if (call->attr)
		return rgc_real_reg_mr_ex(call->pd, call->attr);
	if (call->is_dmabuf)
		return rgc_real_reg_dmabuf_mr(call->pd, (uintptr_t)call->addr, call->length,
					      call->iova, call->fd, call->access);
	return rgc_real_reg_mr(call->pd, call->addr, call->length, call->iova, call->access);
}

struct ibv_mr *rgc_verbs_pass(const struct verbs_call *call, enum verbs_reason reason)
{
	struct ibv_mr *mr;
	int err;

	if (reason != VERBS_NESTED) {
		pthread_once(&counts.once, start_counting);
		rgc_passed_count(&counts.passed, reason);
	}
	mr = call_real(call);
	/* A get that failed has already evicted all that could help. */
	if (mr || reason == VERBS_FAILED || (errno != ENOMEM && errno != ENOSPC && errno != EAGAIN))
		return mr;
	err = errno;
	if (rgc_verbs_flush_all())
		return call_real(call);
	errno = err;
	return NULL;
}
