/* SPDX-License-Identifier: BSD-2-Clause */
/* Shared libraries that the host may load at any time, or never. */
#pragma once

#include "base/base.h"

/* Zeroed, but for `name`. Needs no lock: searching twice does no harm. */
struct rgc_library {
	const char *name;
	_Atomic uint64_t absent_at; /* the count of loads when it was last looked for */
	atomic_bool loaded;
};

/* A number that changes whenever an object is loaded. 0: unknown. */
uint64_t rgc_library_count_loads(void);

/*
 * Whether the host has loaded it; from then on it is never unloaded. It costs nothing more while
 * `loads`, from the call above, stays the same. The caller must hold no lock.
 */
bool rgc_library_is_loaded(struct rgc_library *library, uint64_t loads);

/* A function to look up, and the offset of its pointer in a table. */
struct rgc_symbol {
	const char *name;
	size_t offset;
	bool optional;
};

/*
 * Loads a library for good, and points `*table` at `size` bytes that hold its functions. Returns
 * that, or NULL if the library or what it must have is missing. A later call tries again, since the
 * host may have loaded it from a place of its own by then. The caller must hold no lock.
 */
void *rgc_library_load(const char *name, const struct rgc_symbol *symbols, size_t count,
		       size_t size, void *_Atomic *table);
