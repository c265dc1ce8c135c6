# SPDX-License-Identifier: BSD-2-Clause
# core/unity.c includes the other files.
core_sources += files('age.c', 'config.c', 'exclusive.c', 'extent.c', 'find_any.c', 'get_key.c',
  'give_way.c', 'inspect.c', 'invalidate.c', 'limits.c', 'misuse.c', 'open.c', 'pieces.c', 'poll.c',
  'process.c', 'room.c', 'splits.c', 'suspend.c', 'unity.c')
