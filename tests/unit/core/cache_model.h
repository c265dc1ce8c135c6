/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs operations on a cache and on a plain list of registrations, and compares the two. */
#ifndef CACHE_MODEL_H
#define CACHE_MODEL_H

#include <stddef.h>
#include <stdint.h>

struct model_result {
	const char *disagreement; /* the first one, or NULL */
	size_t step;
	size_t hits, misses, deregs;

	/* How often the rarer things happened */
	size_t pieces, on_workers, found_in_any, expired, destroyed, whole;
};

/* Any bytes are a program: the first choose the configuration, and the rest the operations. */
struct model_result cache_model_run(const uint8_t *program, size_t size);

#endif
