# SPDX-License-Identifier: BSD-2-Clause
host_needs = [regcache_run, run_notice, run_record, run_trace]
foreach name, adapter : adapters
  host_needs += adapter
endforeach

if 'verbs' in adapters
  subdir('verbs')
endif

if 'fabric' in adapters
  test_hook = executable('test_hook', 'test_hook.c',
    dependencies: [support_dep, regcache_dep, fabric_dep])
  test('hook', regcache_run, args: [test_hook, 'tcp', 'tcp;ofi_rxm'], depends: host_needs,
    env: {'FI_PROVIDER': 'tcp,ofi_rxm', 'FI_TCP_IFACE': 'lo'}, suite: 'host', timeout: 120)

  fake_deps = [support_dep, regcache_shared_dep, dl_dep,
               fabric_dep.partial_dependency(compile_args: true)]
  test('hook-modes',
    executable('test_hook_modes', 'test_hook_modes.c', 'fake_provider.c', dependencies: fake_deps),
    args: adapters['fabric'], suite: 'host', timeout: 120)
  hook_devices = [executable('test_hook_devices', 'test_hook_devices.c', 'fake_provider.c',
    dependencies: [fake_deps, gpus_dep]), adapters['fabric']]
  test('hook-devices', hook_devices[0], args: hook_devices[1], suite: 'host', timeout: 120)
endif

if 'openmpi' in adapters and not sanitized
  test('component', regcache_run,
    args: executable('test_component', 'test_component.c',
      dependencies: [support_dep, regcache_dep, opal_dep, cuda_standin_dep]),
    depends: host_needs, suite: 'host', timeout: 120)
endif

if not ('fabric' in adapters and 'openmpi' in adapters and 'verbs' in adapters)
  subdir_done()
endif
test('run-environment', find_program('run-environment'), args: regcache_run, depends: host_needs,
  suite: 'host', timeout: 120)
if sanitized
  subdir_done()
endif

# It installs the whole project, which must therefore have been built.
test('run-installed', find_program('run-installed'),
  args: [meson.project_build_root(), get_option('prefix') / get_option('bindir'), test_hook],
  depends: [host_needs, regcache_replay], suite: 'host', timeout: 120)

churn = executable('churn', 'churn.c', dependencies: ompi_dep)
test('mpi-component', find_program('mpi-component'), args: [regcache_run, churn],
  depends: host_needs, suite: 'host', timeout: 600)
test('mpi-over-verbs', in_guest,
  args: ['--timeout', '800', '--', find_program('mpi-over-verbs').full_path(), regcache_run,
         test_hook, churn, 'NPopenmpi', 'fi_pingpong'],
  depends: host_needs, suite: ['host', 'vm'], timeout: 900)
