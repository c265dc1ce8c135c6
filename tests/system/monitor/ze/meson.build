# SPDX-License-Identifier: BSD-2-Clause
subdir('standin')

test('ze', executable('test_ze', 'test_ze.c', '../../device/rig.c',
    include_directories: '../../device', dependencies: [regcache_dep, support_dep, ze_standin_dep]),
  env: scenario_env, suite: 'device', timeout: 300)
