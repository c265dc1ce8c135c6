# SPDX-License-Identifier: BSD-2-Clause

faults_lib = static_library('faults', 'device.c', 'observe.c', dependencies: scenario_dep)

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

fault_tests = {}
foreach name : ['config', 'deadlock', 'descriptors', 'exhaustion', 'fork', 'growth', 'guesses',
                'host', 'listeners', 'mappings', 'plugins', 'ranges', 'rights', 'watches']
  program = executable('test_' + name, 'test_@0@.c'.format(name),
    link_with: faults_lib, dependencies: scenario_dep)
  fault_tests += {name: program}
  # All of a user's processes share the memlock limit that the exhaustion test fills.
  test(name, program, args: scenario_args, suite: 'faults', timeout: 900, env: scenario_env,
    depends: name == 'plugins' ? plugins : [], is_parallel: name != 'exhaustion')
endforeach

if not sanitized
  test('deadlock_jemalloc', fault_tests['deadlock'], args: ['callbacks*', '*logging*/auto'],
    env: {'LD_PRELOAD': 'libjemalloc.so.2', 'MALLOC_CONF': 'dirty_decay_ms:0,muzzy_decay_ms:0'},
    suite: 'faults', timeout: 900)

  locked_malloc = shared_module('locked_malloc', 'locked_malloc.c', c_args: '-fno-builtin',
    dependencies: threads_dep)
  test('deadlock_locked_malloc', fault_tests['deadlock'], args: ['callbacks*', '*logging*/auto'],
    env: {'LD_PRELOAD': locked_malloc.full_path()}, depends: locked_malloc,
    suite: 'faults', timeout: 900)

  in_guest_programs = [test_page_changes, test_races, regcache_info, sandboxed] + plugins
  foreach name, program : fault_tests
    in_guest_programs += program
  endforeach
  test('old_kernel', in_guest,
    args: ['--timeout', '1200', '--', files('in-old-kernel'), meson.project_source_root(),
           meson.project_build_root(), meson.project_version()],
    depends: in_guest_programs, suite: ['faults', 'vm'], timeout: 1300)
endif
