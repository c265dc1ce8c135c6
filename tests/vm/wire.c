/* SPDX-License-Identifier: BSD-2-Clause */
#include "wire.h"

#include <sched.h>
#include <string.h>

#include <regcache/verbs.h>

void wire_reconnect(struct wire *wire)
{
	struct ibv_qp_attr reset = { .qp_state = IBV_QPS_RESET };

	assert_int_equal(ibv_modify_qp(wire->near.qp, &reset, IBV_QP_STATE), 0);
	assert_int_equal(ibv_modify_qp(wire->far.qp, &reset, IBV_QP_STATE), 0);
	assert_int_equal(link_connect(&wire->near, &wire->far.address), 0);
	assert_int_equal(link_connect(&wire->far, &wire->near.address), 0);
}

void wire_connect(struct wire *wire)
{
	*wire = (struct wire){ .verbs.size = sizeof(wire->verbs) };
	assert_int_equal(link_open(&wire->near), 0);
	assert_int_equal(link_open(&wire->far), 0);
	wire_reconnect(wire);
	wire->far_bytes = map_fenced(WIRE_MAX_LEN);
	wire->far_mr = ibv_reg_mr(wire->far.pd, wire->far_bytes, WIRE_MAX_LEN,
				  IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
					  IBV_ACCESS_REMOTE_WRITE);
	assert_non_null(wire->far_mr);
}

static int counted_reg(void *ctx, const struct regcache_request *req,
		       struct regcache_region *region)
{
	struct wire *wire = ctx;
	int err = wire->verbs.reg(wire->verbs.ctx, req, region);

	++*(err ? &wire->refusals : &wire->regs);
	return err;
}

static int counted_dereg(void *ctx, struct regcache_region *region)
{
	struct wire *wire = ctx;
	int err = wire->verbs.dereg(wire->verbs.ctx, region);

	wire->deregs++;
	return err;
}

static void counted_close(void *ctx)
{
	struct wire *wire = ctx;

	wire->verbs.close(wire->verbs.ctx);
}

void wire_open_cache(struct wire *wire, uint32_t verbs_flags, const struct regcache_config *config)
{
	struct regcache_backend counted;

	if (wire->cache)
		assert_int_equal(regcache_close(wire->cache), 0);
	wire->cache = NULL;
	wire->regs = wire->refusals = wire->deregs = 0;
	assert_int_equal(regcache_verbs_backend(wire->near.pd, verbs_flags, &wire->verbs), 0);
	counted = wire->verbs;
	counted.ctx = wire;
	counted.reg = counted_reg;
	counted.dereg = counted_dereg;
	counted.close = counted_close;
	assert_int_equal(regcache_open(&counted, config, &wire->cache), 0);
}

void wire_close(struct wire *wire)
{
	if (wire->cache)
		assert_int_equal(regcache_close(wire->cache), 0);
	assert_int_equal(ibv_dereg_mr(wire->far_mr), 0);
	unmap_fenced(wire->far_bytes, WIRE_MAX_LEN);

	/* The kernel keeps a protection domain that still has a memory region. */
	assert_int_equal(ibv_destroy_qp(wire->near.qp), 0);
	assert_int_equal(ibv_dealloc_pd(wire->near.pd), 0);
	wire->near.qp = NULL;
	wire->near.pd = NULL;
	link_close(&wire->near);
	link_close(&wire->far);
}

void wire_fill(struct wire *wire, void *addr, size_t len)
{
	uint8_t *bytes = addr, seed = ++wire->seed;

	for (size_t i = 0; i < len; i++)
		bytes[i] = (uint8_t)(seed + i % 251);
}

/* Linux 5.10's Soft-RoCE tells nobody of a refusal: it only stops its own queue pair. */
static bool has_refused_silently(const struct link *link)
{
	struct ibv_qp_init_attr made_with;
	struct ibv_qp_attr now;

	if (linux_is_at_least(5, 11))
		return false;
	assert_int_equal(ibv_query_qp(link->qp, &now, IBV_QP_STATE, &made_with), 0);
	return now.qp_state == IBV_QPS_ERR;
}

int wire_far_access(struct wire *wire, enum ibv_wr_opcode opcode, const void *addr, size_t len,
		    uint64_t rkey)
{
	struct ibv_sge local = { (uintptr_t)wire->far_bytes, len, wire->far_mr->lkey };
	struct ibv_wc completion = { .status = IBV_WC_GENERAL_ERR };

	assert_in_range(len, 1, WIRE_MAX_LEN);
	assert_int_equal(link_post(&wire->far, opcode, local, (uintptr_t)addr, rkey), 0);
	while (!ibv_poll_cq(wire->far.cq, 1, &completion)) {
		if (has_refused_silently(&wire->near))
			return IBV_WC_REM_ACCESS_ERR;
		sched_yield();
	}
	return (int)completion.status;
}

static bool moves(struct wire *wire, const void *addr, size_t len, uint32_t access,
		  enum ibv_wr_opcode far_opcode, enum ibv_wr_opcode near_opcode)
{
	struct ibv_sge local = { .addr = (uintptr_t)addr, .length = len };
	const struct regcache_region *region;
	int by_far, by_near;
	bool arrived;

	assert_int_equal(regcache_get(wire->cache, addr, len, access, &region), 0);
	wire_fill(wire, wire->far_bytes, len);
	by_far = wire_far_access(wire, far_opcode, addr, len, region->rkey);
	arrived = memcmp(addr, wire->far_bytes, len) == 0;

	wire_fill(wire, wire->far_bytes, len);
	local.lkey = region->lkey;
	by_near = link_transfer(&wire->near, near_opcode, local, (uintptr_t)wire->far_bytes,
				wire->far_mr->rkey);
	regcache_put(wire->cache, region);

	assert_int_equal(by_far, IBV_WC_SUCCESS);
	assert_int_equal(by_near, IBV_WC_SUCCESS);
	return arrived && memcmp(addr, wire->far_bytes, len) == 0;
}

bool wire_sends(struct wire *wire, const void *addr, size_t len, uint32_t access)
{
	return moves(wire, addr, len, access, IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE);
}

bool wire_receives(struct wire *wire, void *addr, size_t len, uint32_t access)
{
	return moves(wire, addr, len, access, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ);
}

bool wire_round_trip(struct wire *wire, void *addr, size_t len)
{
	wire_fill(wire, addr, len);
	return wire_sends(wire, addr, len, READ_WRITE) &&
	       wire_receives(wire, addr, len, READ_WRITE);
}
