# SPDX-License-Identifier: BSD-2-Clause
core_sources += files('device.c', 'kdreg2.c')
