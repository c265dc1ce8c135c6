/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The life of an entry. It only moves down this list:
 *
 *   kept, or shared while held   in the live set, and usually the index
 *   uncached                     in the uncached set, for its key and for invalidation
 *   revoked                      known to its holders alone
 *   in a batch                   about to be deregistered
 */
#pragma once

#include "core/cache.h"

/* These need the lock. */

/* For a fresh entry that gets will hit. Everything passes it by until rgc_entry_publish(). */
void rgc_entry_insert(struct regcache *cache, struct rgc_entry *entry,
		      const struct rgc_trail *trail);
/* Makes it findable, before the lock is dropped. The caller has its one hold. */
void rgc_entry_publish(struct regcache *cache, struct rgc_entry *entry, enum rgc_stage stage);
/* Stops hits on an entry. If it is held its key stays valid; if not it joins the batch. */
void rgc_entry_uncache(struct regcache *cache, struct rgc_entry *entry, struct rgc_batch *batch);
/* The same, but its key dies too. */
void rgc_entry_revoke(struct regcache *cache, struct rgc_entry *entry, struct rgc_batch *batch);
/* For an entry whose count has reached 0, and can never rise again. */
void rgc_entry_queue_dereg(struct regcache *cache, struct rgc_entry *entry,
			   struct rgc_batch *batch);
