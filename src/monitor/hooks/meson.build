# SPDX-License-Identifier: BSD-2-Clause
hooks_cpu = host_machine.cpu_family() in ['x86_64', 'aarch64'] ? host_machine.cpu_family() : 'none'
core_sources += files('hooks.c', 'hooks_@0@.c'.format(hooks_cpu), 'stubs.c')
