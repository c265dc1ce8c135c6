# SPDX-License-Identifier: BSD-2-Clause
test('verbs-adapter-devices',
  executable('test_devices', 'test_devices.c', link_with: [adapters['verbs'], verbs_standin],
    dependencies: [gpus_dep, verbs_standin_dep]),
  suite: 'host', timeout: 120)
test('verbs-adapter-reload',
  executable('test_reload', 'test_reload.c', link_with: adapters['verbs'],
    dependencies: [support_dep, regcache_shared_dep, verbs_standin_dep, dl_dep]),
  args: verbs_standin, suite: 'host', timeout: 120)

if sanitized
  subdir_done()
endif

test_adapter = executable('test_adapter', 'test_adapter.c', dependencies: [wire_dep, faults_dep])
test('verbs-adapter-conda', find_program('on-conda'), args: [regcache_run, test_adapter],
  depends: host_needs, suite: ['host', 'vm'], timeout: 900)

ucp_dep = dependency('ucx', required: false, include_type: 'system')
if ucp_dep.found() and ompi_dep.found()
  resend = executable('resend', 'resend.c', dependencies: ucp_dep,
    override_options: 'c_std=gnu11')
  large_churn = executable('large_churn', '../churn.c', c_args: ['-DKIB=512', '-DROUNDS=5'],
    dependencies: ompi_dep)
  test('verbs-adapter-debian', find_program('on-debian'),
    args: [regcache_run, test_adapter, resend, large_churn],
    depends: host_needs, suite: ['host', 'vm'], timeout: 900)
endif
