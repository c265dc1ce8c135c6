# SPDX-License-Identifier: BSD-2-Clause
core_sources += files('grace.c', 'start.c', 'turns.c', 'uffd.c', 'uffd_handler.c')
