# SPDX-License-Identifier: BSD-2-Clause
core_sources += files('event_queue.c', 'lock.c', 'membarrier.c', 'rseq.c')
