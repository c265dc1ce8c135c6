/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/store/history.h"

#define FIRST_SIZE 4096

void rgc_history_grow(struct rgc_history *history)
{
	size_t size = history->size ? 2 * history->size : FIRST_SIZE;
	uint64_t *table = rgc_map(size * sizeof(*table));

	if (!table)
		return;
	/* A cell lacks the bit of the hash that chooses its half. Unused pages stay untouched. */
	for (size_t i = 0; i < history->size; i++)
		if (history->table[i])
			table[i] = table[history->size + i] = history->table[i];
	rgc_history_destroy(history);
	history->table = table;
	history->size = size;
}

void rgc_history_destroy(struct rgc_history *history)
{
	rgc_unmap(history->table, history->size * sizeof(*history->table));
}
