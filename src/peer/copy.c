/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads and writes: through a mapping where there is one, and CMA elsewhere. */
#include <string.h>

#include "peer/attach.h"
#include "peer/map.h"
#include "peer/open.h"

/* Elements in one system call. More would save little, and they are on the stack. */
#define BATCH 128
/* One call moves a little under 2 GiB. */
#define CALL_MAX ((size_t)1 << 30)

struct cursor {
	const struct iovec *iov;
	size_t offset;
};

struct transfer {
	struct regcache_peer *peer;
	struct cursor local, remote;
	size_t done, total;
	bool write;
};

/* What is left of the current element. The vector must have bytes left. */
static struct iovec peek(struct cursor *cursor)
{
	for (; cursor->offset >= cursor->iov->iov_len; cursor->iov++)
		cursor->offset -= cursor->iov->iov_len;
	return (struct iovec){ (void *)((uintptr_t)cursor->iov->iov_base + cursor->offset),
			       cursor->iov->iov_len - cursor->offset };
}

static void advance(struct transfer *transfer, size_t len)
{
	transfer->local.offset += len;
	transfer->remote.offset += len;
	transfer->done += len;
}

/* Lists up to `*len` bytes, and lowers that to what it listed. Returns the number of elements. */
static size_t gather(struct cursor cursor, size_t *len, struct iovec *batch)
{
	size_t count = 0, listed = 0;

	for (; count < BATCH && listed < *len; count++) {
		batch[count] = peek(&cursor);
		batch[count].iov_len = rgc_min(batch[count].iov_len, *len - listed);
		cursor.offset += batch[count].iov_len;
		listed += batch[count].iov_len;
	}
	*len = listed;
	return count;
}

/* The first `unmapped` bytes need CMA. Takes along what follows them and needs it too. */
static size_t cma_span(const struct transfer *transfer, size_t unmapped)
{
	struct cursor cursor = transfer->remote;
	size_t span = unmapped, gap = unmapped;

	for (int i = 1; gap && i < BATCH && span < transfer->total - transfer->done; i++) {
		struct iovec next;

		cursor.offset += gap;
		next = peek(&cursor);
		gap = rgc_map_gap(transfer->peer, (uintptr_t)next.iov_base, next.iov_len);
		span += gap;
	}
	return rgc_min(span, CALL_MAX);
}

/* Returns the bytes moved. A short call gives no cause; the next, at the obstacle, does. */
static RGC_NOINLINE ssize_t copy_by_cma(struct transfer transfer, size_t unmapped)
{
	size_t len = cma_span(&transfer, unmapped), remote_count, local_count;
	struct iovec local[BATCH], remote[BATCH];
	ssize_t moved;

	remote_count = gather(transfer.remote, &len, remote);
	local_count = gather(transfer.local, &len, local);
	moved = (transfer.write ? process_vm_writev : process_vm_readv)(
		transfer.peer->link.card.pid, local, local_count, remote, remote_count, 0);
	if (moved <= 0)
		return !moved ? -EFAULT : errno == EACCES ? -EPERM : -errno;
	return moved;
}

RGC_INLINE int copy_mapped(struct transfer *transfer, const struct rgc_view *view, char *there,
			   size_t len)
{
	struct cursor cursor = transfer->local;

	for (size_t left = len; left;) {
		struct iovec here = peek(&cursor);
		size_t step = rgc_min(here.iov_len, left);

		if (transfer->write)
			memcpy(there, here.iov_base, step);
		else
			memcpy(here.iov_base, there, step);
		cursor.offset += step;
		there += step;
		left -= step;
	}
	/* A freed export reads as zeroes, which must not pass for its contents. */
	if (!rgc_view_is_current(transfer->peer, view))
		return -ESTALE;
	advance(transfer, len);
	transfer->local = cursor;
	return 0;
}

RGC_INLINE int copy_some(struct transfer *transfer)
{
	struct regcache_peer *peer = transfer->peer;
	struct iovec next = peek(&transfer->remote);
	uintptr_t remote = (uintptr_t)next.iov_base;
	struct rgc_view view;
	int err = rgc_peer_enter(peer);

	if (err)
		return err;
	if (next.iov_len > UINTPTR_MAX - remote)
		return -EFAULT;
	peek(&transfer->local);
	err = rgc_map_prefix(peer, remote, &next.iov_len, transfer->write, &view);
	if (!err) {
		err = copy_mapped(transfer, &view, rgc_attach_local(view.region, remote),
				  next.iov_len);
		regcache_put(peer->cache, view.region);
		return err;
	}
	if (err == -ESRCH)
		return err;
	if (peer->link.methods & REGCACHE_PEER_CMA) {
		ssize_t moved = copy_by_cma(*transfer, next.iov_len);

		if (moved < 0)
			return (int)moved;
		advance(transfer, (size_t)moved);
		return 0;
	}
	/* Memory that is not exported may well be there: say so if CMA was wanted and refused. */
	if (err == -ENOENT && peer->link.cma_error && !(peer->link.methods & REGCACHE_PEER_XPMEM))
		return -EPERM;
	return err == -ENOENT || err == -EACCES ? -EFAULT : err;
}

RGC_INLINE bool add_up(const struct iovec *iov, size_t count, size_t *total)
{
	*total = 0;
	if (count && !iov)
		return false;
	for (size_t i = 0; i < count; i++)
		if (__builtin_add_overflow(*total, iov[i].iov_len, total))
			return false;
	return true;
}

/* Inlined with its helpers, so that a caller with a single range pays nothing for vectors. */
RGC_INLINE int copy(struct regcache_peer *peer, const struct iovec *local, size_t local_count,
		    const struct iovec *remote, size_t remote_count, bool write, size_t *done)
{
	struct transfer transfer = { peer, { local, 0 }, { remote, 0 }, .write = write };
	size_t local_total;
	int err = 0;

	if (!peer || !add_up(local, local_count, &local_total) ||
	    !add_up(remote, remote_count, &transfer.total) || local_total != transfer.total)
		err = -EINVAL;
	while (!err && transfer.done < transfer.total) {
		err = copy_some(&transfer);
		if (err)
			err = rgc_peer_error(peer, err);
	}
	if (done)
		*done = transfer.done;
	return err;
}

int regcache_peer_readv(struct regcache_peer *peer, const struct iovec *local, size_t local_count,
			const struct iovec *remote, size_t remote_count, size_t *done)
{
	return copy(peer, local, local_count, remote, remote_count, false, done);
}

int regcache_peer_writev(struct regcache_peer *peer, const struct iovec *remote,
			 size_t remote_count, const struct iovec *local, size_t local_count,
			 size_t *done)
{
	return copy(peer, local, local_count, remote, remote_count, true, done);
}

int regcache_peer_read(struct regcache_peer *peer, void *local, uintptr_t remote, size_t len,
		       size_t *done)
{
	struct iovec here = { local, len }, there = { (void *)remote, len };

	return copy(peer, &here, 1, &there, 1, false, done);
}

int regcache_peer_write(struct regcache_peer *peer, uintptr_t remote, const void *local, size_t len,
			size_t *done)
{
	struct iovec here = { (void *)local, len }, there = { (void *)remote, len };

	return copy(peer, &here, 1, &there, 1, true, done);
}
