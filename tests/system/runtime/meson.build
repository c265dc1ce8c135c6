# SPDX-License-Identifier: BSD-2-Clause

plugins = [
  shared_module('plugin_shared', 'plugin.c', name_prefix: '', dependencies: regcache_shared_dep),
  # The cases' library would bring libregcache with it; only these need no part of it.
  executable('plugin_host', 'plugin_host.c',
    objects: check_lib.extract_objects('call.c', 'oracle.c', 'oracle_pipe.c'),
    include_directories: [public_inc, check_inc], dependencies: [threads_dep, dl_dep]),
]
foreach name : ['plugin_static', 'plugin_another_static']
  plugins += shared_module(name, 'plugin.c', name_prefix: '', dependencies: regcache_static_dep,
    link_args: '-Wl,--exclude-libs,ALL')
endforeach

foreach name, needs : {'fork': [], 'plugins': plugins, 'own_threads': [], 'large_tls': [],
                       'sandbox': []}
  fault_tests += {name: executable('test_' + name, f'test_@name@.c', dependencies: faults_dep)}
  test(name, fault_tests[name], args: scenario_args, suite: 'faults', timeout: 900,
    env: scenario_env, depends: needs)
endforeach

if not sanitized
  test('gvisor', find_program('in-gvisor'), args: fault_tests['sandbox'], suite: 'faults',
    timeout: 300)
endif
