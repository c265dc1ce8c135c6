# SPDX-License-Identifier: BSD-2-Clause
core_sources += files('fork.c', 'isolate.c', 'limits.c', 'loader.c', 'lock.c', 'log.c', 'membarrier.c', 'memory.c', 'text.c', 'object.c',
                      'parse.c', 'raw.c', 'rseq.c', 'syscall.c', 'thread.c', 'vma.c')
