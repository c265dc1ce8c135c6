# SPDX-License-Identifier: BSD-2-Clause

cache_model_sources = files('cache_model.c')
unit_lib = static_library('unit', 'rig.c', cache_model_sources,
  include_directories: public_inc, dependencies: support_dep)

# Linked statically, so that they can reach what the shared library hides.
foreach name : ['bad_input', 'eviction', 'index', 'model', 'regions', 'settings', 'threads', 'tree',
                'watchset']
  program = executable(name, name + '.c', include_directories: private_inc, link_with: unit_lib,
    dependencies: [regcache_static_dep, support_dep])
  test(name, program, suite: 'unit', timeout: 300)
  if name == 'threads'
    test('threads_without_rseq', program, env: {'GLIBC_TUNABLES': 'glibc.pthread.rseq=0'},
      suite: 'unit', timeout: 300)
  endif
endforeach

test('solo',
  executable('solo', 'solo.c', include_directories: private_inc, link_with: unit_lib,
    dependencies: [regcache_static_dep, scenario_dep]),
  suite: 'unit', timeout: 300)
