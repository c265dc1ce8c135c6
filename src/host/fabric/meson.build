# SPDX-License-Identifier: BSD-2-Clause
if not fabric_dep.found()
  subdir_done()
endif

# It needs libfabric's headers alone, so one build serves whichever libfabric loads it.
adapters += {'fabric': shared_module('regcache-fi',
  'cache.c', 'domain.c', 'handle.c', 'mr.c', 'provider.c', 'report.c', 'request.c',
  adapter_sources,
  c_args: strict_args,
  include_directories: adapter_inc,
  dependencies: [adapter_deps, fabric_dep.partial_dependency(compile_args: true).as_system()],
  gnu_symbol_visibility: 'hidden',
  link_args: adapter_link_args,
  install: true,
  install_dir: adapter_dir / 'fabric',
  install_rpath: adapter_rpath,
  install_tag: 'runtime')}
