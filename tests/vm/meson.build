# SPDX-License-Identifier: BSD-2-Clause
if regcache_verbs_dep.found()
  test('paging_choice', executable('test_paging_choice', 'test_paging_choice.c',
      dependencies: [support_dep, regcache_verbs_dep], export_dynamic: true),
    suite: 'backend', timeout: 300)
endif

if sanitized
  subdir_done()
endif

in_guest_programs = [test_page_changes, test_races, regcache_info, sandboxed] + plugins
foreach name, program : fault_tests
  in_guest_programs += program
endforeach
foreach linux, name : {'5.10': 'old_kernel_5.10', '6.1': 'old_kernel', '6.12': 'old_kernel_6.12'}
  test(name, in_guest,
    args: ['--kernel', linux, '--numa', '--timeout', '1200', '--', files('in-old-kernel'),
           meson.project_source_root(), meson.project_build_root(), meson.project_version()],
    depends: in_guest_programs, suite: ['faults', 'vm'], timeout: 1300)
endforeach

if not regcache_verbs_dep.found()
  subdir_done()
endif

wire_inc = include_directories('../../examples/verbs')
wire_deps = [support_dep, regcache_verbs_dep]
wire_lib = static_library('wire', 'wire.c', '../../examples/verbs/link.c',
  include_directories: wire_inc, dependencies: wire_deps)
verbs_tests = []
foreach name : ['test_verbs', 'test_on_demand', 'test_pools']
  verbs_tests += executable(name, name + '.c', link_with: wire_lib,
    include_directories: wire_inc, dependencies: wire_deps)
endforeach

# One test for each kernel, so that it boots once. The first takes a real device, or else Linux 6.1.
verbs_args = ['-t', '800', '--', files('run-verbs'), verbs_tests, get_variable('verbs_example', [])]
test('verbs', with_rdma, args: verbs_args, suite: 'vm', timeout: 900)
foreach linux : ['5.10', '6.12']
  test('verbs_' + linux, in_guest, args: ['--kernel', linux, verbs_args], suite: 'vm', timeout: 900)
endforeach
