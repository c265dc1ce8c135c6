# SPDX-License-Identifier: BSD-2-Clause
subdir('standin')

rocm_copy = shared_library('rocm-copy', 'copy.c', dependencies: regcache_static_dep)
test('rocm', executable('test_rocm', 'test_rocm.c', '../../device/rig.c', link_with: rocm_copy,
    include_directories: '../../device',
    dependencies: [regcache_shared_dep, support_dep, rocm_standin_dep]),
  env: scenario_env, suite: 'device', timeout: 300)
