# SPDX-License-Identifier: BSD-2-Clause

cache_model_sources = files('core/cache_model.c')
unit_lib = static_library('unit', 'core/rig.c', 'core/gpu.c', cache_model_sources,
  include_directories: public_inc, dependencies: support_dep)

# Linked statically, so that they can reach what the shared library hides.
unit_tests = []
foreach path : ['base/tree', 'os/assertions', 'os/uapi', 'monitor/track/report',
                'monitor/track/watchset',
                'core/store/index', 'core/store/set', 'core/any_memory', 'core/bad_input',
                'core/device_limits', 'core/eviction', 'core/exclusive', 'core/extents',
                'core/misuse', 'core/model', 'core/polling', 'core/regions', 'core/set_limits',
                'core/settings', 'core/threads']
  name = path.split('/')[-1]
  program = executable(name, path + '.c', include_directories: private_inc, link_with: unit_lib,
    dependencies: [regcache_static_dep, name == 'exclusive' ? scenario_dep : support_dep])
  unit_tests += program
  # ThreadSanitizer learns nothing from one thread, and its build has no rseq.
  under_tsan = get_option('b_sanitize') == 'thread'
  if not (under_tsan and name in ['index', 'eviction', 'watchset'])
    test(name, program, suite: 'unit', timeout: 300)
  endif
  if name == 'threads' and not under_tsan
    test('threads_without_rseq', program, env: {'GLIBC_TUNABLES': 'glibc.pthread.rseq=0'},
      suite: 'unit', timeout: 300)
  endif
endforeach

# A sanitizer's functions stand in front of libc's.
if hooks_cpu == 'x86_64' and not sanitized
  program = executable('sites', 'monitor/hooks/sites.c', include_directories: private_inc,
    link_args: '-Wl,--wrap=rgc_sync_cores,--wrap=rgc_map_anonymous',
    dependencies: [regcache_static_dep, scenario_dep])
  unit_tests += program
  test('sites', program, suite: 'unit', timeout: 300)
  test('sites_low_addresses', program, args: 'an_executable_mapping*', suite: 'unit',
    env: {'LD_PREFER_MAP_32BIT_EXEC': '1'})
endif

alias_target('unit-tests', unit_tests)
