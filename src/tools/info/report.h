/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One report on standard output, for people or as JSON. It has facts, and sections of named
 * items. People get an item's summary and problem; programs also get its fields.
 */
#ifndef RGC_INFO_REPORT_H
#define RGC_INFO_REPORT_H

#include <stdbool.h>
#include <stdint.h>

void rgc_show_begin(bool json);
/* False, having said why, if the output could not be written. */
bool rgc_show_end(void);

void rgc_show_fact(const char *key, const char *value);
/* Names are padded to `width` columns. */
void rgc_show_section(const char *key, const char *title, int width);
__attribute__((format(printf, 2, 3))) void rgc_show_item(const char *name, const char *summary,
							 ...);

/* These add to the latest item. NULL, an empty text and UINT64_MAX become null. */
void rgc_show_text(const char *key, const char *value);
void rgc_show_number(const char *key, uint64_t value);
void rgc_show_flag(const char *key, bool value);
/* The library's own messages hold both, and come with no separate remedy. */
void rgc_show_problem(const char *problem, const char *remedy);

#endif
