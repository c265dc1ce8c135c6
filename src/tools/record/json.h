/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A report as text. It takes no JSON library: one that was preloaded would take the place of the
 * program's own, and of others that use the same names.
 */
#ifndef RGC_RECORD_JSON_H
#define RGC_RECORD_JSON_H

#include "figures.h"

/* More than the longest report, in which every byte of every name is escaped. */
#define RGC_JSON_SIZE ((size_t)96 << 10)

void rgc_json_note_settings(struct rgc_identity *identity);
/* `now` is the last sample. */
void rgc_json_render(char text[RGC_JSON_SIZE], const struct rgc_identity *identity,
		     const struct rgc_figures *figures, struct rgc_record_sample now,
		     bool finished);

#endif
