/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Registers device memory as a dmabuf that is exported for the purpose, or else by pointer, which
 * takes a peer-memory module. No query tells which of the two works for a GPU, a kernel and a NIC,
 * so each device's results decide which is tried first.
 */
#ifndef RGC_BACKEND_EXPORT_H
#define RGC_BACKEND_EXPORT_H

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <unistd.h>

#include <regcache/device.h>

#define RGC_EXPORT_DEVICES 256
/*
 * A failed export may be the fault of one buffer, so it is tried again after a streak of 1, 2, 4,
 * ... registrations by pointer, and then once in so many.
 */
#define RGC_EXPORT_PERIOD 1024u
/* In place of a streak: the NIC or the kernel takes none of this device's dmabufs. */
#define RGC_EXPORT_NEVER UINT32_MAX

/* And in place of one before anything has worked. */
#define RGC_EXPORT_UNTRIED (UINT32_MAX - 1)

/* The kernel's own ENOTSUPP, which drivers let out. */
#define RGC_ENOTSUPP 524

/* A backend's reg(). */
typedef int rgc_reg_fn(void *ctx, const struct regcache_request *req,
		       struct regcache_region *region);

/* All zero is the initial state. */
struct rgc_exports {
	/* A device's `memory`, and below it its streak. A lost update costs one export. */
	_Atomic uint64_t streaks[RGC_EXPORT_DEVICES];
};

static inline bool rgc_is_exportable(const struct regcache_request *req)
{
	return REGCACHE_MEMORY_KIND(req->memory) != REGCACHE_MEMORY_HOST &&
	       !(req->flags & REGCACHE_GET_DMABUF);
}

static inline _Atomic uint64_t *rgc_streak_slot(struct rgc_exports *exports, uint32_t memory)
{
	return &exports->streaks[(REGCACHE_MEMORY_KIND(memory) * 64 +
				  REGCACHE_MEMORY_DEVICE(memory)) %
				 RGC_EXPORT_DEVICES];
}

static inline uint32_t rgc_streak_read(struct rgc_exports *exports, uint32_t memory)
{
	const uint64_t word = *rgc_streak_slot(exports, memory);

	return word >> 32 == memory ? (uint32_t)word : RGC_EXPORT_UNTRIED;
}

static inline void rgc_streak_write(struct rgc_exports *exports, uint32_t memory, uint32_t streak)
{
	*rgc_streak_slot(exports, memory) = (uint64_t)memory << 32 | streak;
}

static inline uint32_t rgc_streak_next(uint32_t streak)
{
	return streak + 1 < 2 * RGC_EXPORT_PERIOD ? streak + 1 : RGC_EXPORT_PERIOD;
}

static inline bool rgc_means_full(int err)
{
	return err == -ENOMEM || err == -ENOSPC || err == -EAGAIN;
}

/* What the failure of a dmabuf says. */
enum rgc_dmabuf_failure {
	RGC_DMABUF_NO_ROOM,	/* it is the way, once there is room */
	RGC_DMABUF_NO_EXPORT,	/* this memory has none */
	RGC_DMABUF_UNSUPPORTED, /* the NIC or the kernel takes none */
	RGC_DMABUF_UNCLEAR,
};

/* The registration keeps the dmabuf alive, so the descriptor is closed at once. */
static inline int rgc_reg_as_dmabuf(rgc_reg_fn *reg, void *ctx, const struct regcache_request *req,
				    struct regcache_region *region,
				    enum rgc_dmabuf_failure *failure)
{
	struct regcache_request exported = *req;
	int fd, err;

	*failure = RGC_DMABUF_UNCLEAR;
	err = regcache_export_dmabuf(req->memory, region->addr, region->len, &fd,
				     &exported.fd_offset);
	if (rgc_means_full(err))
		*failure = RGC_DMABUF_NO_ROOM;
	else if (err == -ENOTSUP)
		*failure = RGC_DMABUF_NO_EXPORT;
	if (err)
		return err;

	exported.addr = region->addr;
	exported.len = region->len;
	exported.flags |= REGCACHE_GET_DMABUF;
	exported.fd = fd;
	err = reg(ctx, &exported, region);
	close(fd);
	/* EFAULT is a full BAR. */
	if (rgc_means_full(err) || err == -EFAULT)
		*failure = RGC_DMABUF_NO_ROOM;
	else if (err == -EOPNOTSUPP || err == -EPROTONOSUPPORT || err == -ENOSYS ||
		 err == -RGC_ENOTSUPP)
		*failure = RGC_DMABUF_UNSUPPORTED;
	return err;
}

/* For a device whose last registration was by pointer: that is the error which says "full". */
static inline int rgc_reg_pointer_first(struct rgc_exports *exports, uint32_t streak,
					rgc_reg_fn *reg, void *ctx,
					const struct regcache_request *req,
					struct regcache_region *region)
{
	enum rgc_dmabuf_failure failure;
	int err = reg(ctx, req, region), dmabuf_err;

	if (!err)
		rgc_streak_write(exports, req->memory, rgc_streak_next(streak));
	if (!err || rgc_means_full(err))
		return err;
	dmabuf_err = rgc_reg_as_dmabuf(reg, ctx, req, region, &failure);
	if (!dmabuf_err)
		rgc_streak_write(exports, req->memory, 0);
	return !dmabuf_err || rgc_means_full(dmabuf_err) ? dmabuf_err : err;
}

/* `reg` serves requests with REGCACHE_GET_DMABUF and without. */
static inline int rgc_reg_exporting(struct rgc_exports *exports, rgc_reg_fn *reg, void *ctx,
				    const struct regcache_request *req,
				    struct regcache_region *region)
{
	const uint32_t state = rgc_streak_read(exports, req->memory);
	const uint32_t streak = state == RGC_EXPORT_UNTRIED ? 0 : state;
	enum rgc_dmabuf_failure failure;
	int err, pointer_err;

	if (streak == RGC_EXPORT_NEVER)
		return reg(ctx, req, region);
	if (streak & (streak - 1))
		return rgc_reg_pointer_first(exports, streak, reg, ctx, req, region);

	err = rgc_reg_as_dmabuf(reg, ctx, req, region, &failure);
	if (!err && state)
		rgc_streak_write(exports, req->memory, 0);
	/* A GPU that can never map a dmabuf for this NIC may say that it has no room, too. */
	if (!err || (failure == RGC_DMABUF_NO_ROOM && !state))
		return err;

	pointer_err = reg(ctx, req, region);
	if (!pointer_err) {
		rgc_streak_write(exports, req->memory,
				 failure == RGC_DMABUF_UNSUPPORTED ? RGC_EXPORT_NEVER
								   : rgc_streak_next(streak));
		return 0;
	}
	/* With no module a pointer gives EFAULT, which must not hide a full NIC's EINVAL. */
	if (failure == RGC_DMABUF_UNCLEAR && !streak && !rgc_means_full(pointer_err))
		return err;
	return rgc_means_full(err) ? err : pointer_err;
}

#endif
