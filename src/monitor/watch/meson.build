# SPDX-License-Identifier: BSD-2-Clause
core_sources += files('budget.c', 'fresh.c', 'gaps.c', 'join.c', 'trust.c', 'watch.c')
