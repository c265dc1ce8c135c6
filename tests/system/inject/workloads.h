/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Whole lives of a cache. Once a fault has struck, a call may return an error and a get may miss.
 * Nothing else may differ: they assert on a stale or wrong region, and on a registration left over.
 */
#ifndef WORKLOADS_H
#define WORKLOADS_H

/* Once, in an ancestor of the processes that run the others. */
void prepare_workloads(void);

/* Misses, hits, evictions, page changes, keys, a listener, a thread and a fork, on real pins. */
void use_everything(void);
/* Enough regions to outgrow each of the cache's tables. */
void outgrow_every_table(void);
/* A long range in pieces, with a pair whose members are called side by side. */
void get_pieces_side_by_side(void);

#endif
