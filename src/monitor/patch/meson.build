# SPDX-License-Identifier: BSD-2-Clause
core_sources += files('change.c', 'intercept.c', 'libc.c', 'selftest.c')
