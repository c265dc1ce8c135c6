# SPDX-License-Identifier: BSD-2-Clause
core_headers += files('../../include/regcache/device.h')
core_sources += files('device.c')
