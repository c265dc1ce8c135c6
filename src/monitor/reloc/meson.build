# SPDX-License-Identifier: BSD-2-Clause
if get_option('reloc') and host_machine.cpu_family() in ['x86_64', 'aarch64']
  core_sources += files('reloc.c', 'reloc_detour.c', 'reloc_elf.c', 'reloc_got.c', 'reloc_stacks.c')
else
  core_sources += files('reloc_none.c')
endif
