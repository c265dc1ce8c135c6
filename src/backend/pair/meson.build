# SPDX-License-Identifier: BSD-2-Clause
core_headers += files('../../../include/regcache/pair.h')
core_sources += files('pair.c')
