/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The life of an entry. It only moves down this list:
 *
 *   kept, or shared while held   in the tree and the index; live
 *   loose                        in the tree, for its key and for invalidation
 *   nowhere                      known to its holders alone
 *   in a batch                   about to be deregistered
 */
#ifndef RGC_PLACE_H
#define RGC_PLACE_H

#include "core/cache.h"

/* These need the lock. */

/* Puts a fresh entry in the tree, where everything passes it by until rgc_place(). */
void rgc_plant(struct regcache *cache, struct rgc_entry *entry, const struct rgc_trail *trail);
/* Makes it findable, before the lock is dropped. The caller has its one hold. */
void rgc_place(struct regcache *cache, struct rgc_entry *entry, enum rgc_place place);
/* Stops hits on an entry. If it is held its key stays valid; if not it joins the batch. */
void rgc_loosen(struct regcache *cache, struct rgc_entry *entry, struct rgc_batch *batch);
/* The same, but its key dies too. */
void rgc_bar(struct regcache *cache, struct rgc_entry *entry, struct rgc_batch *batch);
/* For an entry whose count has reached 0, and can never rise again. */
void rgc_condemn(struct regcache *cache, struct rgc_entry *entry, struct rgc_batch *batch);

#endif
