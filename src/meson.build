# SPDX-License-Identifier: BSD-2-Clause

# Each of these adds to libregcache: its sources, and its headers under include/regcache.
core_sources = []
core_headers = files('../include/regcache/inspect.h', '../include/regcache/monitor.h')
subdir('os')
subdir('monitor')
subdir('monitor/cuda')
subdir('core')
subdir('backend/shm')
subdir('backend/pair')
subdir('peer')

core_map = meson.current_source_dir() / 'regcache.map'
core_args = strict_args + ['-DRGC_VERSION="@0@"'.format(meson.project_version())]
# Copying a range as one vector just after storing its halves stalls on the store buffer.
core_args += cc.get_supported_arguments('-fno-tree-slp-vectorize')

# nodelete: libc's patched code and its thread-exit callbacks lead here for good.
libregcache = both_libraries('regcache', core_sources,
  c_args: core_args,
  include_directories: private_inc,
  dependencies: [threads_dep, dl_dep],
  gnu_symbol_visibility: 'hidden',
  link_args: ['-Wl,--version-script=' + core_map, '-Wl,-z,nodelete', '-Wl,-z,now',
              '-Wl,-Bsymbolic-functions'],
  link_depends: core_map,
  version: meson.project_version(),
  install: true)

install_headers('../include/regcache.h')
install_headers(core_headers, subdir: 'regcache')
pkgconfig.generate(libregcache, description: 'A cache of memory registrations')

regcache_shared_dep = declare_dependency(link_with: libregcache.get_shared_lib(),
  include_directories: public_inc)
regcache_static_dep = declare_dependency(link_with: libregcache.get_static_lib(),
  include_directories: public_inc, dependencies: [threads_dep, dl_dep])
regcache_dep = get_option('default_library') == 'static' ? regcache_static_dep : regcache_shared_dep
meson.override_dependency('regcache', regcache_dep)

subdir('backend')
subdir('host')
subdir('tools')
