# SPDX-License-Identifier: BSD-2-Clause
# core/unity.c includes the other files.
core_sources += files('history.c', 'holds.c', 'index.c', 'keys.c', 'partition.c', 'polled.c')
