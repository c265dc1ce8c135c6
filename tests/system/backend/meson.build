# SPDX-License-Identifier: BSD-2-Clause
foreach name : ['shm', 'pair', 'keys']
  test(name, executable('test_' + name, 'test_@0@.c'.format(name),
      dependencies: [support_dep, regcache_dep]),
    suite: 'backend', timeout: 300)
endforeach

fault_tests += {'pieces': executable('test_pieces', 'test_pieces.c', dependencies: faults_dep)}
test('pieces', fault_tests['pieces'], args: scenario_args, suite: 'backend', timeout: 300,
  env: scenario_env)

# The linker cannot wrap a call that has been resolved before it.
if not get_option('b_lto')
  fault_tests += {'parallel': executable('test_parallel', 'test_parallel.c',
    link_whole: libregcache.get_static_lib(), link_args: '-Wl,--wrap=pthread_create',
    dependencies: faults_dep)}
  test('parallel', fault_tests['parallel'], args: scenario_args, suite: 'backend', timeout: 300,
    env: scenario_env)
endif

if regcache_uring_dep.found()
  uring_test = executable('test_uring', 'test_uring.c',
    dependencies: [support_dep, regcache_uring_dep])
  test('uring', uring_test, suite: 'backend', timeout: 300)
  if not sanitized
    # The guest's kernel is one of those that unpin a buffer late.
    test('uring_in_guest', in_guest, args: ['--', uring_test], suite: 'vm', timeout: 600)
  endif
endif

# Every vendor's stand-in runtime, and real dmabufs.
gpus_deps = [faults_dep, cuda_standin_dep, rocm_standin_dep, ze_standin_dep]
gpus_dep = declare_dependency(dependencies: gpus_deps, include_directories: '.',
  link_with: static_library('gpus', 'gpus.c', 'dmabufs.c', dependencies: gpus_deps))

if regcache_verbs_dep.found()
  efa_sources = files('test_efa.c', 'standin_verbs.c')
  efa_deps = [support_dep, regcache_verbs_dep, dl_dep]
  # The two ways that a process has libefa: loaded by libibverbs, and linked by the program.
  standin_libefa = shared_library('efa', 'standin_efa.c', soversion: '1',
    dependencies: verbs_dep.partial_dependency(compile_args: true, includes: true))
  test('efa_loaded', executable('test_efa_loaded', efa_sources,
      dependencies: efa_deps, export_dynamic: true),
    args: standin_libefa, suite: 'backend', timeout: 300)
  test('efa_linked', executable('test_efa_linked', efa_sources, 'standin_efa.c',
      dependencies: efa_deps, export_dynamic: true),
    suite: 'backend', timeout: 300)

  has_fabric = regcache_fabric_dep.found()
  dmabuf_test = executable('test_dmabuf', 'test_dmabuf.c', 'standin_verbs.c', 'standin_efa.c',
    has_fabric ? 'standin_domain.c' : [], c_args: has_fabric ? '-DHAVE_FABRIC' : [],
    dependencies: [gpus_dep, regcache_verbs_dep, regcache_fabric_dep], export_dynamic: true)
  test('dmabuf', dmabuf_test, suite: 'backend', timeout: 300)
endif

if regcache_fabric_dep.found()
  test('pair_fabric', executable('test_pair_fabric', 'test_pair_fabric.c',
      dependencies: [support_dep, regcache_fabric_dep]),
    suite: 'backend', timeout: 300)
endif

if is_variable('own_backend_example')
  test('own_backend', own_backend_example, suite: 'backend', timeout: 300)
endif
