/* SPDX-License-Identifier: BSD-2-Clause */
/* What the stand-in for libibverbs needs besides, to be a library under the verbs adapter. */
#include <errno.h>
#include <stdlib.h>

#include "standin.h"

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	static struct ibv_device device = { .name = "standin" };
	struct ibv_pd *pd = calloc(1, sizeof(*pd));

	if (!context->device)
		context->device = &device;
	if (pd)
		pd->context = context;
	return pd;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
	if (standin_of(pd->context)->deregs_begun)
		return EBUSY;
	free(pd);
	return 0;
}
