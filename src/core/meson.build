# SPDX-License-Identifier: BSD-2-Clause
core_sources += files('config.c', 'evict.c', 'get.c', 'ghosts.c', 'holds.c', 'index.c', 'inspect.c',
                      'invalidate.c', 'keys.c', 'lookup.c', 'miss.c', 'open.c', 'place.c', 'pool.c',
                      'process.c', 'put.c', 'reap.c', 'register.c', 'tree.c', 'widen.c')
