# SPDX-License-Identifier: BSD-2-Clause
core_sources += files('shm.c')
core_headers += files('../../../include/regcache/shm.h')
