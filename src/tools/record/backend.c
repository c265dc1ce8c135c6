// SPDX-License-Identifier: BSD-2-Clause
#include "backend.h"

#include <errno.h>
#include <stdlib.h>

#include "clock.h"
#include "trace.h"

static void raise_gauge(struct rgc_gauge *gauge, uint64_t by)
{
	const uint64_t now = atomic_fetch_add(&gauge->now, by) + by;
	uint64_t peak = gauge->peak;

	while (peak < now && !atomic_compare_exchange_weak(&gauge->peak, &peak, now))
		;
}

static int count_reg(void *ctx, const struct regcache_request *req, struct regcache_region *region)
{
	struct rgc_recorded *recorded = ctx;
	const uint64_t start = rgc_clock_ns(CLOCK_MONOTONIC);
	const size_t len = region->len;
	const int err = recorded->backend.reg(recorded->backend.ctx, req, region);
	const uint64_t ns = rgc_clock_ns(CLOCK_MONOTONIC) - start;
	struct rgc_account *account = recorded->account;

	rgc_trace_note_reg();
	if (!account)
		return err;
	account->reg_ns += ns;
	if (err) {
		account->regs_when_full +=
			abs(err) == ENOMEM || abs(err) == ENOSPC || abs(err) == EAGAIN;
		return err;
	}
	rgc_durations_add(&account->reg_times, ns);
	account->regs++;
	account->device_regs += req->memory != REGCACHE_MEMORY_HOST;
	raise_gauge(&account->regions, 1);
	raise_gauge(&account->bytes, len);
	raise_gauge(&recorded->figures->pinned, len);
	return 0;
}

static int count_dereg(void *ctx, struct regcache_region *region)
{
	struct rgc_recorded *recorded = ctx;
	const uint64_t start = rgc_clock_ns(CLOCK_MONOTONIC);
	const size_t len = region->len;
	const int err = recorded->backend.dereg(recorded->backend.ctx, region);
	struct rgc_account *account = recorded->account;

	if (!account)
		return err;
	account->dereg_ns += rgc_clock_ns(CLOCK_MONOTONIC) - start;
	account->regions.now--;
	account->bytes.now -= len;
	recorded->figures->pinned.now -= len;
	return err;
}

static void pass_close(void *ctx)
{
	const struct rgc_recorded *recorded = ctx;

	recorded->backend.close(recorded->backend.ctx);
}

static size_t pass_max_len_for(void *ctx, uint64_t space, uint32_t memory)
{
	const struct rgc_recorded *recorded = ctx;

	return recorded->backend.max_len_for(recorded->backend.ctx, space, memory);
}

struct regcache_backend rgc_counting_backend(struct rgc_recorded *recorded)
{
	struct regcache_backend ours = recorded->backend;

	ours.ctx = recorded;
	ours.reg = count_reg;
	ours.dereg = count_dereg;
	ours.close = ours.close ? pass_close : NULL;
	ours.max_len_for = ours.max_len_for ? pass_max_len_for : NULL;
	return ours;
}
