/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory that another process can map without fear of SIGBUS. */
#pragma once

#include <stddef.h>

/* Creates a memfd whose size is sealed, and maps it shared. Returns the descriptor. */
int rgc_memfd_map(const char *name, size_t len, void **addr);
