# SPDX-License-Identifier: BSD-2-Clause
core_sources += files('chunk.c', 'context.c', 'driver.c', 'export.c', 'memops.c', 'monitor.c')
core_headers += files('../../../include/regcache/cuda.h')
