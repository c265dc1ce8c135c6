# SPDX-License-Identifier: BSD-2-Clause
core_sources += files('fork.c', 'jobs.c', 'library.c', 'loader.c', 'log.c', 'node.c', 'object.c',
  'thread.c')
