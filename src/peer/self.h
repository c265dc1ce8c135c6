/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * This process's part in peer memory. It lives in memory that a fork wipes, so that a
 * child starts with a free lock, no identity and no exports, whatever its parent was doing.
 */
#pragma once

#include <regcache/monitor.h>

#include "peer/directory.h"

struct rgc_self {
	_Atomic uint64_t nonce; /* 0 until the first lock; constant after */
	pthread_mutex_t lock;	/* guards the rest, and is never taken on a transfer */
	int64_t segment;	/* 0: not exposed through XPMEM */
	struct rgc_directory *_Atomic directory;
	struct rgc_file directory_file;
	uint64_t last_id;
	struct regcache_monitor *_Atomic monitor; /* set once, without the lock */
	struct rgc_peer_pool *pools;
	/* What the owner alone knows of each export, by slot. */
	struct rgc_holding {
		bool used;
		bool allocated; /* by regcache_peer_alloc() */
	} holdings[RGC_EXPORTS_MAX];
};

/* Returns with `(*self)->lock` held, unless it fails. */
int rgc_self_lock(struct rgc_self **self);
void rgc_self_unlock(struct rgc_self *self);
/* Creates the directory if there is none. Needs the lock. */
int rgc_self_need_directory(struct rgc_self *self);
