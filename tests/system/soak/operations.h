/* SPDX-License-Identifier: BSD-2-Clause */
/* The steps that the random program is made of. */
#ifndef SOAK_OPERATIONS_H
#define SOAK_OPERATIONS_H

#include "soak.h"

/* op_gets.c */
void op_use(struct worker *w);
void op_put(struct worker *w);
void op_keys(struct worker *w);
void op_intrude(struct worker *w);
void op_find(struct worker *w);

/* op_files.c */
void op_files(struct worker *w);
void create_file(void);
void map_files(struct worker *w);

/* op_limits.c */
void op_limits(struct worker *w);
void check_and_restore_limits(void);

/* op_pieces.c */
void op_pieces(struct worker *w);
void open_second_cache(uint64_t *random);
void put_pieces(struct worker *w);
void destroy_second_cache(void);

/* op_paging.c */
void op_paging(struct worker *w);
void open_paged_cache(void);
void close_paged_cache(void);

/* op_maps.c */
void op_map(struct worker *w);
void op_replace(struct worker *w);
void op_unmap(struct worker *w);
void op_protect(struct worker *w);
void op_remap(struct worker *w);
void op_commit(struct worker *w);
void op_rejoin(struct worker *w);
void op_anywhere(struct worker *w);
void op_refused(struct worker *w);

/* op_advice.c */
void op_discard(struct worker *w);
void op_advise(struct worker *w);
void op_locked(struct worker *w);
void op_guard(struct worker *w);
void op_collapse(struct worker *w);
void op_flood(struct worker *w);

/* op_heap.c */
void op_malloc(struct worker *w);
void op_realloc(struct worker *w);
void op_free(struct worker *w);
void op_reuse(struct worker *w);
void op_grow(struct worker *w);
void op_trim(struct worker *w);
void free_blocks(struct worker *w, unsigned left);
void tune_heap(void);
void trim_heap(void);

/* op_signals.c */
void op_signal(struct worker *w);
void op_interrupted(struct worker *w);
void op_jump(struct worker *w);
void start_signals(struct worker *w);
void stop_timer(struct worker *w);
/* Sleeps in a handler, perhaps under the cache's lock, while `progress` goes up by `amount`. */
void stall_in_cache(struct worker *w, atomic_ulong *progress, unsigned long amount);

/* op_fork.c */
void op_fork(struct worker *w);

#endif
