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

verbs_tests = []
foreach name : ['test_verbs', 'test_on_demand', 'test_pools']
  verbs_tests += executable(name, name + '.c', dependencies: wire_dep)
endforeach
verbs_tests += executable('test_refused_dmabuf', 'test_refused_dmabuf.c',
  dependencies: [wire_dep, gpus_dep])

# One test for each kernel, so that it boots once. The first takes a real device, or else Linux 6.1.
limit = ['-t', '800', '--']
run_verbs = [files('run-verbs'), verbs_tests, get_variable('verbs_example', [])]
test('verbs', with_rdma, args: [limit, run_verbs], suite: 'vm', timeout: 900)
test('verbs_5.10', in_guest, args: ['--kernel', '5.10', limit, run_verbs], suite: 'vm', timeout: 900)
# The older kernels are built without udmabuf.
run_dmabuf = [files('run-dmabuf'), dmabuf_test, get_variable('hook_devices', []), '--']
test('verbs_6.12', in_guest, args: ['--kernel', '6.12', limit, run_dmabuf, run_verbs], suite: 'vm',
  timeout: 900)
