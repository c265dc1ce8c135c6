# SPDX-License-Identifier: BSD-2-Clause
core_sources += files('gate.c', 'marks.c', 'report.c', 'subscribers.c', 'watchset.c')
