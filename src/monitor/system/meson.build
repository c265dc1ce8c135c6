# SPDX-License-Identifier: BSD-2-Clause
core_sources += files('mechanisms.c', 'system.c')
