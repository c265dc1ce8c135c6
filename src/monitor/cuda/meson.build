# SPDX-License-Identifier: BSD-2-Clause
core_sources += files('context.c', 'driver.c', 'export.c', 'monitor.c')
core_headers += files('../../../include/regcache/cuda.h')
