# SPDX-License-Identifier: BSD-2-Clause
core_sources += files('host.c', 'monitor.c')
