# SPDX-License-Identifier: BSD-2-Clause
core_sources += files('budget.c', 'fresh.c', 'join.c', 'watch.c')
