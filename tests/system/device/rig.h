/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A cache of device memory. Its backend registers a range by exporting it, so a region has the
 * pages of that moment, and gives each registration a new key.
 */
#pragma once

#include <regcache/device.h>

#include "support.h"

struct rig {
	struct regcache *cache;
	struct regcache_monitor *monitor;
	uint32_t memory;
	atomic_ulong regs, deregs;
	void (*_Atomic during_reg)(void); /* runs once, after the export */
};

/* `rig->monitor` and `rig->memory` are set. The monitor stays the caller's. */
void rig_open(struct rig *rig, uint32_t flags);
void rig_close(struct rig *rig);

int rig_get(struct rig *rig, const void *addr, size_t len, const struct regcache_region **region);
/* A get and a put. */
uint64_t key_of(struct rig *rig, const void *addr, size_t len);
/* Also shows that the range is kept. */
uint64_t kept_key_of(struct rig *rig, const void *addr, size_t len);
void assert_unkept(struct rig *rig, const void *addr, size_t len);
/* Writes new bytes at `addr`, and looks for them through the region that a get gives. */
bool has_the_pages(struct rig *rig, void *addr, size_t len);
/* Waits, calling nothing, until so many regions have been deregistered. */
void await_deregs(struct rig *rig, unsigned long count);

uint32_t memory_of(const void *addr);
/* Checks by its bytes that the range is where its export says, and returns that offset. */
uint64_t checked_export(uint32_t memory, char *addr, size_t len);
/* The error of an export that must fail. */
int refused_export(uint32_t memory, const void *addr, size_t len);

/* Threads allocate, use and free memory of mixed sizes. No get may have old pages. */
void trade_addresses(struct rig *rig, void *(*allocate)(size_t len), void (*release)(void *ptr));
/* Runs `body` in a child that leaves by exit(), and returns whether its status was 0. */
bool succeeds_in_child(int (*body)(void));
