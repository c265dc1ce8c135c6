# SPDX-License-Identifier: BSD-2-Clause
if with_reloc
  core_sources += files('reloc.c', 'reloc_detour.c', 'reloc_elf.c', 'reloc_got.c', 'reloc_stacks.c')
endif
