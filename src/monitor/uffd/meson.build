# SPDX-License-Identifier: BSD-2-Clause
core_sources += files('start.c', 'uffd.c', 'uffd_handler.c')
