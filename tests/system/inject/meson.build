# SPDX-License-Identifier: BSD-2-Clause

test('hostile', executable('test_hostile', 'test_hostile.c',
    link_with: faults_lib, dependencies: scenario_dep),
  suite: 'inject', timeout: 900, env: scenario_env)
