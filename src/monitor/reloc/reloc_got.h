/* SPDX-License-Identifier: BSD-2-Clause */
/* Sends the GOT entries of every loaded object to detours. The patches are never removed. */
#pragma once

#include "base/base.h"

/*
 * Serialised by the caller. -EAGAIN: not everything could be patched yet. After any other error,
 * `why` has the reason.
 */
int rgc_got_patch(char *why, size_t size);
/* True if the last patching succeeded, and no object or entry has changed since. */
bool rgc_got_is_intact(void);
