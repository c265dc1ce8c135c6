# SPDX-License-Identifier: BSD-2-Clause
# core/unity.c includes the other files.
core_sources += files('parse.c', 'text.c')
