// SPDX-License-Identifier: BSD-2-Clause
/* The calls that take an MR, which may be a handle or libibverbs' own. */
#include "handle.h"

#include <errno.h>
#include <stdlib.h>

#include "reg.h"

static int release(struct verbs_handle *handle)
{
	if (handle->own) {
		int err = rgc_real_dereg_mr(handle->own);

		if (err)
			return err;
	} else {
		regcache_put(handle->cache, handle->region);
	}
	/* A provider may get this memory for an MR, and not set its type. */
	*(volatile uint32_t *)&handle->type = 0;
	return 0;
}

REGCACHE_API int ibv_dereg_mr(struct ibv_mr *mr)
{
	struct verbs_handle *handle = rgc_verbs_handle_of(mr);
	int err;

	if (!handle)
		return rgc_real_dereg_mr(mr);
	err = release(handle);
	if (!err)
		free(handle);
	return err;
}

/*
 * What a provider calls to end a key, before it frees the MR. A handle gets here if the program
 * found ibv_dereg_mr() with dlvsym(), and the cache's key must survive that.
 */
REGCACHE_API int ibv_cmd_dereg_mr(struct ibv_mr *mr);

int ibv_cmd_dereg_mr(struct ibv_mr *mr)
{
	struct verbs_handle *handle = rgc_verbs_handle_of(mr);

	return handle ? release(handle) : rgc_real_cmd_dereg_mr(mr);
}

static bool is_valid_change(const struct verbs_handle *handle, int flags, const void *addr,
			    size_t length, int access)
{
	return !handle->is_dmabuf && !(flags & ~IBV_REREG_MR_FLAGS_SUPPORTED) &&
	       (!(flags & IBV_REREG_MR_CHANGE_TRANSLATION) || (addr && length)) &&
	       (!access || flags & IBV_REREG_MR_CHANGE_ACCESS);
}

/* Others may share the region, so the handle moves to an MR of its own. */
static int move_to_own(struct verbs_handle *handle, int flags, struct ibv_pd *pd, void *addr,
		       size_t length, int access)
{
	const bool moves = flags & IBV_REREG_MR_CHANGE_TRANSLATION;
	struct verbs_call call = {
		.pd = flags & IBV_REREG_MR_CHANGE_PD ? pd : handle->mr.pd,
		.addr = moves ? addr : handle->mr.addr,
		.length = moves ? length : handle->mr.length,
		.access = flags & IBV_REREG_MR_CHANGE_ACCESS ? (unsigned)access : handle->access,
	};
	struct ibv_mr *own;

	call.iova = (uintptr_t)call.addr;
	own = rgc_verbs_pass(&call, VERBS_REREG);
	if (!own)
		return IBV_REREG_MR_ERR_INPUT;
	/* Not a put: this is how a program takes rights away. */
	if (handle->own)
		rgc_real_dereg_mr(handle->own);
	else
		regcache_retire(handle->cache, handle->region);
	handle->own = own;
	handle->mr = *own;
	handle->access = call.access;
	return 0;
}

REGCACHE_API int ibv_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr,
			      size_t length, int access)
{
	struct verbs_handle *handle = rgc_verbs_handle_of(mr);

	if (!handle)
		return rgc_real_rereg_mr(mr, flags, pd, addr, length, access);
	if (is_valid_change(handle, flags, addr, length, access))
		return move_to_own(handle, flags, pd, addr, length, access);
	errno = EINVAL;
	return IBV_REREG_MR_ERR_INPUT;
}
