# SPDX-License-Identifier: BSD-2-Clause
core_sources += files('isolate.c', 'limits.c', 'measure.c', 'memory.c', 'quirks.c', 'raw.c',
  'syscall.c', 'task.c', 'vma.c')
