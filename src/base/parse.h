/* SPDX-License-Identifier: BSD-2-Clause */
/* Values as people type them: in any case, with spaces around them, whatever the locale. */
#pragma once

#include "base/base.h"

/* The variable's value; NULL if it is unset or blank, or the process runs with raised rights. */
const char *rgc_getenv(const char *name);

/* True if `text` is one of `words`, which are in lower case and separated by single spaces. */
bool rgc_parse_word(const char *text, const char *words);

/* These return 0 or -EINVAL, and leave `value` alone on failure. */
int rgc_parse_switch(const char *text, bool *value);
/* "4096", "4G", "4 GiB", "1.5g", "512mb", "inf". Multiples are binary. */
int rgc_parse_size(const char *text, size_t *value);
/* "500ms", "30 s", "1.5min", "2h", "inf". It needs a unit, and is rounded up. */
int rgc_parse_ms(const char *text, size_t *value);
