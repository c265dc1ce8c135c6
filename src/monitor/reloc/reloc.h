/* SPDX-License-Identifier: BSD-2-Clause */
/* Watches memory by patching GOT entries alone: it changes no code, and needs no userfaultfd. */
#pragma once

#include "base/base.h"

/*
 * These two are serialised by the caller. Starting again repairs lost patches, and patches the
 * objects that have been loaded since. `why` gets the reason for a failure.
 */
int rgc_reloc_start(char *why, size_t size);
void rgc_reloc_stop(void);

/* False if an object has been loaded or unloaded, or an entry changed, since the last start. */
bool rgc_reloc_is_intact(void);
