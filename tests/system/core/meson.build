# SPDX-License-Identifier: BSD-2-Clause

foreach name : ['config', 'deadlock', 'exhaustion', 'footprint', 'growth', 'keep', 'limits',
                'no_watch', 'ranges', 'release', 'rights', 'suspend']
  fault_tests += {name: executable('test_' + name, f'test_@name@.c', dependencies: faults_dep)}
  # All of a user's processes share the memlock limit that the exhaustion test fills.
  alone = name == 'exhaustion'
  test(name, fault_tests[name], args: scenario_args, suite: 'faults', timeout: 900,
    env: scenario_env, is_parallel: not alone, priority: alone ? 2 : 0)
endforeach

if not sanitized
  test('checkpoint', in_guest, suite: ['faults', 'vm'], timeout: 400,
    args: ['--', executable('test_checkpoint', 'test_checkpoint.c', dependencies: faults_dep)])

  test('deadlock_jemalloc', fault_tests['deadlock'], args: ['callbacks*', '*logging*/auto'],
    env: {'LD_PRELOAD': 'libjemalloc.so.2', 'MALLOC_CONF': 'dirty_decay_ms:0,muzzy_decay_ms:0'},
    suite: 'faults', timeout: 900)

  locked_malloc = shared_module('locked_malloc', 'locked_malloc.c', c_args: '-fno-builtin',
    dependencies: threads_dep)
  test('deadlock_locked_malloc', fault_tests['deadlock'], args: ['callbacks*', '*logging*/auto'],
    env: {'LD_PRELOAD': locked_malloc.full_path()}, depends: locked_malloc,
    suite: 'faults', timeout: 900)
endif
