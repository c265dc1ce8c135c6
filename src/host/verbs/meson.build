# SPDX-License-Identifier: BSD-2-Clause
if not regcache_verbs_dep.found()
  subdir_done()
endif

# It needs libibverbs' headers alone, so one build serves whichever libibverbs the program loads.
verbs_adapter_map = meson.current_source_dir() / 'verbs.map'
adapters += {'verbs': shared_library('regcache-ibverbs',
  'cache.c', 'domain.c', 'handle.c', 'memlock.c', 'pass.c', 'real.c', 'reg.c', adapter_sources,
  c_args: strict_args + cc.get_supported_arguments('-fno-plt'),
  include_directories: adapter_inc,
  dependencies: [adapter_deps, verbs_dep.partial_dependency(compile_args: true).as_system()],
  gnu_symbol_visibility: 'hidden',
  link_args: [adapter_link_args, '-Wl,--version-script=' + verbs_adapter_map],
  link_depends: verbs_adapter_map,
  install: true,
  install_dir: adapter_dir / 'verbs',
  install_rpath: adapter_rpath,
  install_tag: 'runtime')}
