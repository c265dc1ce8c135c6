/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * IPC between processes. A handle names its owner's memfd, which the importer opens through /proc;
 * so an import keeps freed memory alive, and shows its old bytes. A handle whose allocation is gone
 * fails to open, unless its block lives on: it then shows whatever is there now.
 */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "internal.h"
#include "ipc.h"

#define MAX_IMPORTS 2048

struct handle {
	int pid, memfd, device;
	unsigned noise; /* two handles of one allocation need not be equal */
	uint64_t inode, id, start, size, offset;
};

_Static_assert(sizeof(struct handle) <= sizeof(struct rgc_cu_ipc_handle), "a handle's size");

static struct import {
	struct handle handle;
	struct context *context;
	rgc_cu_ptr ptr;
	unsigned long long span_id;
	unsigned refs;
} imports[MAX_IMPORTS];
static size_t import_count;
static atomic_long values[STANDIN_IPC_VALUES];
static _Thread_local int capture_mode;

static uint64_t inode_of(int fd)
{
	struct stat st;

	return fstat(fd, &st) ? 0 : st.st_ino;
}

/* Also drops those that have gone with their context. */
static void tidy_imports(void)
{
	for (size_t i = import_count; i--;) {
		const struct span *span = live_span(imports[i].ptr);

		if (!span || span->id != imports[i].span_id)
			imports[i] = imports[--import_count];
	}
}

int cuIpcGetMemHandle(struct rgc_cu_ipc_handle *out, rgc_cu_ptr ptr)
{
	static unsigned noise;
	int ret = begin_call_in_context();
	const struct span *span;
	struct handle handle;

	if (ret)
		return ret;
	span = live_span(ptr);
	if (!span || span->use != PLAIN || span->start != ptr)
		return end_call(RGC_CU_INVALID_VALUE);
	if (span->context != current_context())
		return end_call(RGC_CU_INVALID_CONTEXT);
	handle = (struct handle){
		.pid = getpid(),
		.memfd = span->backing->memfd,
		.device = span->device,
		.noise = ++noise,
		.inode = inode_of(span->backing->memfd),
		.id = span->id,
		.start = span->start,
		.size = span->end - span->start,
		.offset = span->offset,
	};
	memset(out, 0, sizeof(*out));
	memcpy(out, &handle, sizeof(handle));
	return end_call(RGC_CU_SUCCESS);
}

/* Two allocations of one owner clash at the same address, or in blocks at the same address. */
static bool clash(const struct handle *a, const struct handle *b)
{
	const uint64_t grain = a->inode == b->inode ? 1 : BLOCK;

	return a->start / grain * grain < b->start + b->size &&
	       b->start / grain * grain < a->start + a->size;
}

/* Sets `*same` if this context has the allocation open already. */
static int check_imports(const struct handle *handle, struct import **same)
{
	const struct context *context = current_context();
	int ret = RGC_CU_SUCCESS;

	for (struct import *at = imports; at < imports + import_count; at++) {
		if (at->handle.pid != handle->pid || at->context->device != context->device)
			continue;
		if (at->context != context) {
			if (at->handle.device == handle->device)
				return RGC_CU_INVALID_CONTEXT;
		} else if (at->handle.id == handle->id) {
			*same = at;
			return RGC_CU_SUCCESS;
		} else if (clash(&at->handle, handle) && !values[STANDIN_IPC_ALLOW_OVERLAP]) {
			ret = RGC_CU_ALREADY_MAPPED;
		}
	}
	return ret;
}

static int add_import(const struct handle *handle, rgc_cu_ptr *ptr)
{
	const size_t blocks = round_up(handle->offset + handle->size, BLOCK);
	const long room = values[STANDIN_IPC_ROOM];
	struct span model = { .use = IMPORTED,
			      .device = handle->device,
			      .context = current_context(),
			      .offset = handle->offset };
	char path[64];
	int fd;

	if (import_count >= (room ? (size_t)room : MAX_IMPORTS))
		return RGC_CU_OUT_OF_MEMORY;
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", handle->pid, handle->memfd);
	fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		return RGC_CU_INVALID_HANDLE;
	if (inode_of(fd) != handle->inode) {
		close(fd);
		return RGC_CU_INVALID_HANDLE;
	}
	model.backing = new_backing(fd, blocks, handle->device);
	if (!model.backing)
		return RGC_CU_OUT_OF_MEMORY;
	*ptr = model.start = free_blocks(blocks) + handle->offset;
	model.end = model.start + handle->size;
	imports[import_count++] =
		(struct import){ *handle, model.context, *ptr, add_span(&model)->id, 1 };
	put_backing(model.backing);
	return RGC_CU_SUCCESS;
}

int cuIpcOpenMemHandle_v2(rgc_cu_ptr *ptr, struct rgc_cu_ipc_handle opaque, unsigned flags)
{
	int ret = begin_call_in_context();
	struct import *same = NULL;
	struct handle handle;

	if (ret)
		return ret;
	values[STANDIN_IPC_OPENS]++;
	memcpy(&handle, &opaque, sizeof(handle));
	if (flags != RGC_CU_IPC_LAZY_PEER_ACCESS || !handle.size || handle.device < 0 ||
	    handle.device >= STANDIN_CUDA_DEVICES)
		return end_call(RGC_CU_INVALID_VALUE);
	if (handle.pid == getpid())
		return end_call(RGC_CU_INVALID_CONTEXT);
	if (values[STANDIN_IPC_FAIL_OPENS])
		return end_call((int)values[STANDIN_IPC_FAIL_OPENS]);
	tidy_imports();
	ret = check_imports(&handle, &same);
	if (!same)
		return end_call(ret ? ret : add_import(&handle, ptr));
	same->refs++;
	*ptr = same->ptr;
	return end_call(RGC_CU_SUCCESS);
}

int cuIpcCloseMemHandle(rgc_cu_ptr ptr)
{
	int ret;

	values[STANDIN_IPC_CLOSES]++;
	if (values[STANDIN_IPC_CLOSE_US])
		usleep((useconds_t)values[STANDIN_IPC_CLOSE_US]);
	ret = begin_call_in_context();
	if (ret)
		return ret;
	if (capture_mode != RGC_CU_CAPTURE_RELAXED)
		values[STANDIN_IPC_CAPTURING] = 0;
	tidy_imports();
	for (struct import *at = imports; at < imports + import_count; at++) {
		if (at->ptr != ptr || at->context != current_context())
			continue;
		if (--at->refs == 0)
			remove_span(live_span(ptr));
		return end_call(RGC_CU_SUCCESS);
	}
	return end_call(RGC_CU_INVALID_VALUE);
}

int cuThreadExchangeStreamCaptureMode(int *mode)
{
	int ret = begin_call(), old = capture_mode;

	if (ret)
		return ret;
	capture_mode = *mode;
	*mode = old;
	return end_call(RGC_CU_SUCCESS);
}

void standin_ipc_set(enum standin_ipc_value which, long value)
{
	values[which] = value;
}

long standin_ipc_get(enum standin_ipc_value which)
{
	if (which == STANDIN_IPC_IMPORTS) {
		lock_standin();
		tidy_imports();
		values[which] = (long)import_count;
		unlock_standin();
	}
	return values[which];
}
