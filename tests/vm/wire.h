/* SPDX-License-Identifier: BSD-2-Clause */
/* A cache on one end of a real connection, and a peer without one on the other. */
#ifndef WIRE_H
#define WIRE_H

#include "link.h"
#include "support.h"

#define WIRE_MAX_LEN (64 * KIB)
#define READ_WRITE (REGCACHE_LOCAL_WRITE | REGCACHE_REMOTE_READ | REGCACHE_REMOTE_WRITE)

struct wire {
	struct link near, far;
	uint8_t *far_bytes;
	struct ibv_mr *far_mr;
	struct regcache_backend verbs; /* on near.pd */
	struct regcache *cache;
	atomic_ulong regs, refusals; /* calls of ibv_reg_mr() that worked, and that did not */
	atomic_ulong deregs;	     /* that have ended */
	uint8_t seed;
};

/* A wire without a cache. */
void wire_connect(struct wire *wire);
void wire_open_cache(struct wire *wire, uint32_t verbs_flags, const struct regcache_config *config);
/* A failed transfer breaks the connection. This mends it, and keeps the keys. */
void wire_reconnect(struct wire *wire);
void wire_close(struct wire *wire);

/* The peer's access to `addr`, with far_bytes as its own buffer. Returns enum ibv_wc_status. */
int wire_far_access(struct wire *wire, enum ibv_wr_opcode opcode, const void *addr, size_t len,
		    uint64_t rkey);

/*
 * Each gets the range from the cache and moves fresh bytes with its keys, first by the peer's
 * request and then by ours. True if the bytes arrived both times.
 */
bool wire_sends(struct wire *wire, const void *addr, size_t len, uint32_t access);
bool wire_receives(struct wire *wire, void *addr, size_t len, uint32_t access);
/* Fills the range, sends it, and receives into it. */
bool wire_round_trip(struct wire *wire, void *addr, size_t len);

/* Bytes that differ from those of the last 255 calls. */
void wire_fill(struct wire *wire, void *addr, size_t len);

#endif
