# SPDX-License-Identifier: BSD-2-Clause
core_sources += files('fork.c', 'loader.c', 'log.c', 'object.c', 'thread.c')
