# SPDX-License-Identifier: BSD-2-Clause
core_sources += files('budget.c', 'guess.c', 'join.c', 'watch.c')
