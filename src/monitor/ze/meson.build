# SPDX-License-Identifier: BSD-2-Clause
core_sources += files('drivers.c', 'loader.c', 'memory.c', 'monitor.c')
core_headers += files('../../../include/regcache/ze.h')
