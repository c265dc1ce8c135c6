/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Reading one event wakes every thread that waits for its own to be read. So hooked calls take
 * turns, and only a few are in that queue at once. Safe inside a hook, with signals blocked.
 */
#pragma once

#include "base/base.h"

/* False if no turn is needed. */
bool rgc_turn_take(void);
/* Hands the turn to the mark in that slot. */
void rgc_turn_give(uint32_t slot);
/* Ends the mark's turn, if it has one: its event has been read, or its call has returned. */
void rgc_turn_end(uint32_t slot);
