# SPDX-License-Identifier: BSD-2-Clause
if sanitized
  subdir_done()
endif

in_guest_programs = [test_page_changes, test_races, regcache_info, sandboxed] + plugins
foreach name, program : fault_tests
  in_guest_programs += program
endforeach
test('old_kernel', in_guest,
  args: ['--timeout', '1200', '--', files('in-old-kernel'), meson.project_source_root(),
         meson.project_build_root(), meson.project_version()],
  depends: in_guest_programs, suite: ['faults', 'vm'], timeout: 1300)

if not regcache_verbs_dep.found()
  subdir_done()
endif

verbs_test = executable('test_verbs', 'test_verbs.c', 'wire.c', '../../examples/verbs/link.c',
  include_directories: include_directories('../../examples/verbs'),
  dependencies: [support_dep, regcache_verbs_dep])

# One test, so that the guest boots once.
test('verbs', with_rdma, suite: 'vm', timeout: 900,
  args: ['-t', '800', '--', files('run-verbs'), verbs_test, get_variable('verbs_example', [])])
