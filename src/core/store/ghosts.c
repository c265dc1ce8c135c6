/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/store/ghosts.h"

#define FIRST_SIZE 4096

/* Growing forgets everything, which costs a few misses their explanation. */
void rgc_ghosts_grow(struct rgc_ghosts *ghosts)
{
	size_t size = ghosts->size ? 2 * ghosts->size : FIRST_SIZE;
	uint64_t *table = rgc_map(size * sizeof(*table));

	if (!table)
		return;
	rgc_ghosts_destroy(ghosts);
	ghosts->table = table;
	ghosts->size = size;
}

void rgc_ghosts_destroy(struct rgc_ghosts *ghosts)
{
	rgc_unmap(ghosts->table, ghosts->size * sizeof(*ghosts->table));
}
