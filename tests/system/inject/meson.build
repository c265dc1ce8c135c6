# SPDX-License-Identifier: BSD-2-Clause

test('hostile', executable('test_hostile', 'test_hostile.c', dependencies: faults_dep),
  suite: 'inject', timeout: 900, env: scenario_env)

# The linker cannot wrap a call that has been resolved before it.
if get_option('b_lto')
  subdir_done()
endif

fault_tests += {'old_probe': executable('test_old_probe', 'test_old_probe.c',
  link_whole: libregcache.get_static_lib(), link_args: '-Wl,--wrap=rgc_syscall',
  dependencies: faults_dep)}
test('old_probe', fault_tests['old_probe'], suite: 'inject', env: scenario_env)

wraps = []
foreach symbol : ['rgc_syscall', 'rgc_intercept', 'rgc_perform', 'pthread_create', 'pthread_atfork',
                  'pthread_key_create', 'pthread_setspecific', 'dlopen']
  wraps += '-Wl,--wrap=' + symbol
endforeach

test_failures = executable('test_failures', 'test_failures.c', 'inject.c', 'workloads.c',
  c_args: '-DUNDER_TSAN=@0@'.format((get_option('b_sanitize') == 'thread').to_int()),
  include_directories: private_inc, link_whole: libregcache.get_static_lib(),
  link_args: wraps, dependencies: faults_dep)

sweeps = {'once_auto': ['any_call_may_fail_once*']}
if not sanitized
  sweeps += {'lasting_auto': ['any_call_may_go_on*'], 'growth': ['any_table*', 'pieces*']}
  foreach monitor : ['uffd', 'hooks'] + (with_reloc ? ['reloc'] : [])
    sweeps += {monitor: ['--monitor', monitor, 'any_call*']}
  endforeach
endif
foreach name, arguments : sweeps
  test('failures_' + name, test_failures, args: arguments, priority: 1,
    suite: ['inject', 'sweep'], timeout: 900, env: scenario_env)
endforeach
