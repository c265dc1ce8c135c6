// SPDX-License-Identifier: BSD-2-Clause
/*
 * libregcache-trace.so, which stands in front of the calls that a trace records. It is preloaded
 * only for a trace, so they cost nothing more at other times. A get is recorded after the call and
 * a put before it, so that no two regions that seem to be held have one address.
 */
#include "base/sized.h"
#include "next.h"
#include "trace.h"

RGC_FIND_NEXT(regcache_get)
RGC_FIND_NEXT(regcache_get_ex)
RGC_FIND_NEXT(regcache_get_pieces)
RGC_FIND_NEXT(regcache_get_key)
RGC_FIND_NEXT(regcache_hold)
RGC_FIND_NEXT(regcache_put)
RGC_FIND_NEXT(regcache_retire)
RGC_FIND_NEXT(regcache_invalidate)
RGC_FIND_NEXT(regcache_flush)

static void add_for_region(struct regcache *cache, enum rgc_trace_kind kind,
			   const struct regcache_region *region)
{
	rgc_trace_add(cache, (struct rgc_trace_record){ .kind = (uint8_t)kind,
							.region = (uintptr_t)region });
}

/* A request that the cache has taken, in this version's struct. */
static struct regcache_request whole(const struct regcache_request *theirs)
{
	struct regcache_request req = { 0 };

	rgc_sized_read(&req, sizeof(req), theirs, sizeof(size_t));
	return req;
}

int regcache_get(struct regcache *cache, const void *addr, size_t len, uint32_t access,
		 const struct regcache_region **region)
{
	const struct regcache_request req = { .addr = (uintptr_t)addr,
					      .len = len,
					      .access = access };
	const unsigned before = rgc_trace_before_get();
	int err = RGC_NEXT(regcache_get)(cache, addr, len, access, region);

	if (!err)
		rgc_trace_after_get(cache, &req, *region, before);
	return err;
}

int regcache_get_ex(struct regcache *cache, const struct regcache_request *req,
		    const struct regcache_region **region)
{
	const unsigned before = rgc_trace_before_get();
	int err = RGC_NEXT(regcache_get_ex)(cache, req, region);
	struct regcache_request ours;

	if (err)
		return err;
	ours = whole(req);
	rgc_trace_after_get(cache, &ours, *region, before);
	return 0;
}

/* As a get of each region. If this thread had to register any, all count as misses. */
int regcache_get_pieces(struct regcache *cache, const struct regcache_request *req, size_t unit,
			const struct regcache_region **regions, size_t *count)
{
	const unsigned before = rgc_trace_before_get();
	int err = RGC_NEXT(regcache_get_pieces)(cache, req, unit, regions, count);

	for (size_t i = 0; !err && i < *count; i++) {
		struct regcache_request piece = whole(req);

		piece.addr = regions[i]->addr;
		piece.len = regions[i]->len;
		rgc_trace_after_get(cache, &piece, regions[i], before);
	}
	return err;
}

int regcache_get_key(struct regcache *cache, uint64_t rkey, uint64_t iova, size_t len,
		     uint32_t access, const struct regcache_region **region)
{
	int err = RGC_NEXT(regcache_get_key)(cache, rkey, iova, len, access, region);

	if (!err)
		add_for_region(cache, RGC_TRACE_HOLD, *region);
	return err;
}

void regcache_hold(struct regcache *cache, const struct regcache_region *region)
{
	RGC_NEXT(regcache_hold)(cache, region);
	add_for_region(cache, RGC_TRACE_HOLD, region);
}

void regcache_put(struct regcache *cache, const struct regcache_region *region)
{
	add_for_region(cache, RGC_TRACE_PUT, region);
	RGC_NEXT(regcache_put)(cache, region);
}

int regcache_retire(struct regcache *cache, const struct regcache_region *region)
{
	add_for_region(cache, RGC_TRACE_RETIRE, region);
	return RGC_NEXT(regcache_retire)(cache, region);
}

void regcache_invalidate(struct regcache *cache, uint64_t space, uintptr_t addr, size_t len)
{
	rgc_trace_add(cache, (struct rgc_trace_record){ .kind = RGC_TRACE_INVALIDATE,
							.space = space,
							.addr = addr,
							.len = len });
	RGC_NEXT(regcache_invalidate)(cache, space, addr, len);
}

int regcache_flush(struct regcache *cache, enum regcache_flush what)
{
	rgc_trace_add(cache, (struct rgc_trace_record){ .kind = RGC_TRACE_FLUSH, .space = what });
	return RGC_NEXT(regcache_flush)(cache, what);
}
