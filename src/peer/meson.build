# SPDX-License-Identifier: BSD-2-Clause
core_headers += files('../../include/regcache/peer.h')
core_sources += files('attach.c', 'card.c', 'copy.c', 'directory.c', 'explain.c', 'export.c',
  'link.c', 'map.c', 'memfd.c', 'open.c', 'pool.c', 'proc.c', 'self.c', 'xpmem.c')
