/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/store/history.h"

#define FIRST_SIZE 4096

/* Growing forgets everything, which costs a few misses their explanation. */
void rgc_history_grow(struct rgc_history *history)
{
	size_t size = history->size ? 2 * history->size : FIRST_SIZE;
	uint64_t *table = rgc_map(size * sizeof(*table));

	if (!table)
		return;
	rgc_history_destroy(history);
	history->table = table;
	history->size = size;
}

void rgc_history_destroy(struct rgc_history *history)
{
	rgc_unmap(history->table, history->size * sizeof(*history->table));
}
