# SPDX-License-Identifier: BSD-2-Clause
core_sources += files('inbox.c', 'lock.c', 'membarrier.c', 'rseq.c')
