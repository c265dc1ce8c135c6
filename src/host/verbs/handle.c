// SPDX-License-Identifier: BSD-2-Clause
/* Handles, and the calls that take an MR, which may be a handle or libibverbs' own. */
#include "handle.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "pass.h"

/*
 * It starts as libibverbs' private struct verbs_mr does, which every MR is. No real one has our
 * `type`, and libibverbs neither reregisters such an MR nor undoes its fork protection.
 */
struct verbs_handle {
	struct ibv_mr mr;
	uint32_t type;
	unsigned access;
	uint64_t providers_part[4]; /* zero, for a provider that looks at its own fields */

	struct regcache *cache;
	const struct regcache_region *region;
	struct ibv_mr *own; /* instead of the region, once it has been reregistered */
	bool is_dmabuf;
};

#define HANDLE_TYPE UINT32_C(0x72676368)

/* NULL if the MR is libibverbs'. */
static struct verbs_handle *handle_of(struct ibv_mr *mr)
{
	struct verbs_handle *handle = container_of(mr, struct verbs_handle, mr);

	return handle->type == HANDLE_TYPE ? handle : NULL;
}

/* A thread keeps the last handle that it ended, since malloc() and free() cost as much as two hits.
 */
static _Thread_local struct {
	struct verbs_handle *handle;
	bool asked, is_freed_at_exit;
} spare __attribute__((tls_model("initial-exec")));

static pthread_key_t exit_key;
static atomic_bool have_exit_key;

static void free_spare(void *unused)
{
	(void)unused;
	free(spare.handle);
	spare.handle = NULL;
	spare.is_freed_at_exit = false;
}

__attribute__((constructor)) static void make_exit_key(void)
{
	have_exit_key = !pthread_key_create(&exit_key, free_spare);
}

static void keep_or_free(struct verbs_handle *handle)
{
	if (!spare.asked && have_exit_key) {
		spare.asked = true;
		spare.is_freed_at_exit = !pthread_setspecific(exit_key, &spare);
	}
	if (spare.handle || !spare.is_freed_at_exit)
		free(handle);
	else
		spare.handle = handle;
}

struct ibv_mr *rgc_verbs_handle(const struct verbs_call *call, struct regcache *cache,
				const struct regcache_region *region)
{
	struct verbs_handle *handle = spare.handle ? spare.handle : malloc(sizeof(*handle));

	if (!handle)
		return NULL;
	spare.handle = NULL;
	handle->mr = *(const struct ibv_mr *)region->desc;
	handle->mr.addr = call->addr;
	handle->mr.length = call->length;
	handle->type = HANDLE_TYPE;
	handle->access = call->access;
	memset(handle->providers_part, 0, sizeof(handle->providers_part));
	handle->cache = cache;
	handle->region = region;
	handle->own = NULL;
	handle->is_dmabuf = call->is_dmabuf;
	return &handle->mr;
}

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
	struct verbs_handle *handle = handle_of(mr);
	int err;

	if (!handle)
		return rgc_real_dereg_mr(mr);
	err = release(handle);
	if (!err)
		keep_or_free(handle);
	return err;
}

/*
 * What a provider calls to end a key, before it frees the MR. A handle gets here if the program
 * found ibv_dereg_mr() with dlvsym(), and the cache's key must survive that.
 */
REGCACHE_API int ibv_cmd_dereg_mr(struct ibv_mr *mr);

int ibv_cmd_dereg_mr(struct ibv_mr *mr)
{
	struct verbs_handle *handle = handle_of(mr);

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
	struct verbs_handle *handle = handle_of(mr);

	if (!handle)
		return rgc_real_rereg_mr(mr, flags, pd, addr, length, access);
	if (is_valid_change(handle, flags, addr, length, access))
		return move_to_own(handle, flags, pd, addr, length, access);
	errno = EINVAL;
	return IBV_REREG_MR_ERR_INPUT;
}
