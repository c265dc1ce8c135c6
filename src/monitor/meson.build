# SPDX-License-Identifier: BSD-2-Clause
hooks_cpu = host_machine.cpu_family() in ['x86_64', 'aarch64'] ? host_machine.cpu_family() : 'none'

core_sources += files('audience.c', 'budget.c', 'gate.c', 'guess.c', 'start.c', 'hooks.c', 'hooks_@0@.c'.format(hooks_cpu),
                      'host.c', 'inbox.c', 'intercept.c', 'libc.c', 'marks.c', 'mechanisms.c',
                      'monitor.c', 'reloc.c', 'reloc_detour.c', 'reloc_elf.c', 'reloc_got.c',
                      'reloc_stacks.c', 'report.c', 'selftest.c', 'stubs.c', 'system.c', 'uffd.c',
                      'uffd_handler.c', 'watch.c', 'watchset.c')
