# SPDX-License-Identifier: BSD-2-Clause
core_sources += files('intercept.c', 'libc.c', 'selftest.c')
