/* SPDX-License-Identifier: BSD-2-Clause */
/* Exports as a dmabuf. The descriptor is not close-on-exec, since the manual does not say so. */
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "internal.h"

static standin_cuda_exporter *_Atomic exporter;
static atomic_ulong exports;

/* Skips what was never written, so that a large export costs nothing. */
static bool copy_piece(const struct standin_cuda_piece *piece, int to, off_t at)
{
	const off_t start = (off_t)piece->offset, end = start + (off_t)piece->size;
	off_t next = start;
	char bytes[4096];

	while ((next = lseek(piece->memfd, next, SEEK_DATA)) >= 0 && next < end) {
		if (pread(piece->memfd, bytes, sizeof(bytes), next) != sizeof(bytes) ||
		    pwrite(to, bytes, sizeof(bytes), at + next - start) != sizeof(bytes))
			return false;
		next += sizeof(bytes);
	}
	return true;
}

static int export_copy(const struct standin_cuda_piece *pieces, size_t count)
{
	int fd = memfd_create("cuda-standin-export", 0);
	off_t size = 0;

	for (size_t i = 0; fd >= 0 && i < count; i++) {
		if (ftruncate(fd, size + (off_t)pieces[i].size) ||
		    !copy_piece(&pieces[i], fd, size)) {
			close(fd);
			return -1;
		}
		size += (off_t)pieces[i].size;
	}
	return fd;
}

/* The blocks of one allocation, or mappings on one device with no hole. Returns a CUresult. */
static int find_pieces(rgc_cu_ptr ptr, rgc_cu_ptr end, struct standin_cuda_piece *pieces,
		       size_t *count)
{
	const struct span *first = first_span(ptr, end), *span;

	while (first && first->freed_async)
		first = first_span(first->end, end);
	if (!first || !first->backing || first->use == MANAGED)
		return RGC_CU_INVALID_VALUE;
	if (first->use == POOLED || first->use == GRAPH)
		return RGC_CU_NOT_SUPPORTED;
	if (first->use != MAPPED) {
		const rgc_cu_ptr base = first->start - first->offset;

		pieces[(*count)++] =
			(struct standin_cuda_piece){ first->backing->memfd, ptr - base, end - ptr };
		return ptr >= base && end <= base + first->backing->size ? RGC_CU_SUCCESS
									 : RGC_CU_INVALID_VALUE;
	}
	for (; ptr < end; ptr = span->end) {
		span = live_span(ptr);
		if (!span || span->use != MAPPED || span->device != first->device)
			return RGC_CU_INVALID_VALUE;
		pieces[(*count)++] =
			(struct standin_cuda_piece){ span->backing->memfd, ptr - span->start,
						     (span->end < end ? span->end : end) - ptr };
	}
	return RGC_CU_SUCCESS;
}

int cuMemGetHandleForAddressRange(void *handle, rgc_cu_ptr ptr, size_t size, int type,
				  unsigned long long flags)
{
	standin_cuda_exporter *chosen = exporter;
	struct standin_cuda_piece *pieces;
	int ret = begin_call_in_context();
	size_t count = 0;

	if (ret)
		return ret;
	if (option(STANDIN_CUDA_NO_DMABUF) || flags)
		return end_call(RGC_CU_NOT_SUPPORTED);
	if (type != RGC_CU_HANDLE_DMABUF || !size || size > DEVICE_BYTES ||
	    (ptr | size) % (size_t)sysconf(_SC_PAGESIZE))
		return end_call(RGC_CU_INVALID_VALUE);
	pieces = calloc(size / BLOCK + 2, sizeof(*pieces));
	ret = pieces ? find_pieces(ptr, ptr + size, pieces, &count) : RGC_CU_OUT_OF_MEMORY;
	if (!ret) {
		*(int *)handle = chosen ? chosen(pieces, count) : export_copy(pieces, count);
		ret = *(int *)handle < 0 ? RGC_CU_OPERATING_SYSTEM : RGC_CU_SUCCESS;
	}
	exports += !ret;
	free(pieces);
	return end_call(ret);
}

void standin_cuda_set_exporter(standin_cuda_exporter *chosen)
{
	exporter = chosen;
}

unsigned long standin_cuda_exports(void)
{
	return exports;
}
