# SPDX-License-Identifier: BSD-2-Clause

# The component interface is private to Open MPI, and changes with each major version.
ompi_dep = dependency('ompi-c', version: ['>= 4.1', '< 4.2'], include_type: 'system',
  required: get_option('openmpi'))
if not ompi_dep.found() or not cc.has_header('opal/mca/rcache/rcache.h', dependencies: ompi_dep,
                                             required: get_option('openmpi'))
  subdir_done()
endif
opal_lib = cc.find_library('open-pal', dirs: ompi_dep.get_variable(pkgconfig: 'libdir'),
  required: get_option('openmpi'))
if not opal_lib.found()
  subdir_done()
endif
opal_dep = declare_dependency(
  dependencies: [opal_lib, ompi_dep.partial_dependency(compile_args: true)])

# Transports ask for the rcache by this name, so a replacement must take it.
adapters += {'openmpi': shared_module('mca_rcache_grdma',
  'component.c', 'module.c', adapter_sources,
  name_prefix: '',
  c_args: strict_args,
  include_directories: adapter_inc,
  dependencies: [adapter_deps, opal_dep],
  gnu_symbol_visibility: 'hidden',
  link_args: adapter_link_args,
  install: true,
  install_dir: adapter_dir / 'openmpi',
  install_rpath: adapter_rpath,
  install_tag: 'runtime')}
