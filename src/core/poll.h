/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finds the regions whose memory was freed with no event, by asking their monitor's freed(). They
 * go to the dead list. One question is open at a time in each cache.
 *
 * It takes no hold, which a close, a retire or a flush would mistake for a caller's. If the region
 * is deregistered during the question, whoever asks ends its watch and frees its entry.
 */
#pragma once

#include "core/cache.h"

/* These need no lock held. */

/* After a region of this kind has joined those that are polled. */
void rgc_poll_begin(struct regcache *cache, uint32_t kind);
/* Asks about up to so many, unless another thread is asking. */
void rgc_poll_some(struct regcache *cache, uint32_t most);
/*
 * Returns once all, or so many, have been asked about since the call, or another thread's question
 * has been open for a second. False if it did not try.
 */
bool rgc_poll_and_wait(struct regcache *cache, uint32_t most);
/* For the reaper, as rgc_age_if_due(). */
uint32_t rgc_poll_if_due(struct regcache *cache, uint64_t *polled_ns);
