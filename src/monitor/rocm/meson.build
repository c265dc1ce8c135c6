# SPDX-License-Identifier: BSD-2-Clause
core_sources += files('driver.c', 'memory.c', 'monitor.c')
core_headers += files('../../../include/regcache/rocm.h')
