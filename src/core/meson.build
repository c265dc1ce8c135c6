# SPDX-License-Identifier: BSD-2-Clause
# hot.c includes the other files.
core_sources += files('config.c', 'get_key.c', 'ghosts.c', 'holds.c', 'hot.c', 'index.c', 'inspect.c',
                      'invalidate.c', 'keys.c', 'open.c', 'process.c', 'solo.c', 'widen.c')
