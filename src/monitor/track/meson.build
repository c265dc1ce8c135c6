# SPDX-License-Identifier: BSD-2-Clause
core_sources += files('audience.c', 'gate.c', 'marks.c', 'report.c', 'watchset.c')
