# SPDX-License-Identifier: BSD-2-Clause

# Each of these adds to libregcache: its sources, and its headers under include/regcache.
core_sources = []
core_headers = files('../include/regcache/inspect.h', '../include/regcache/monitor.h')
foreach folder : ['base', 'os', 'sync', 'runtime', 'monitor/track', 'monitor/uffd', 'monitor/watch',
                  'monitor/patch', 'monitor/hooks', 'monitor/reloc', 'monitor/kdreg2',
                  'monitor/system', 'monitor', 'monitor/cuda', 'monitor/rocm', 'monitor/ze',
                  'core/store', 'core', 'device', 'backend/shm', 'backend/pair', 'peer']
  subdir(folder)
endforeach

core_map = meson.current_source_dir() / 'regcache.map'
core_args = strict_args + ['-DRGC_VERSION="@0@"'.format(meson.project_version())]
# Copying a range as one vector just after storing its halves stalls on the store buffer.
core_args += cc.get_supported_arguments('-fno-tree-slp-vectorize')

want_static = get_option('default_library') == 'static'
# A project that embeds the archives has no use for our files in its prefix.
installed = not (meson.is_subproject() and want_static)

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
  install: installed)

# A plugin keeps its copy to itself, or its calls would bind to any other copy in the process.
hide_archive = '-Wl,--exclude-libs,lib@0@.a'

if installed
  install_headers('../include/regcache.h')
  install_headers(core_headers, subdir: 'regcache')
  pkgconfig.generate(libregcache, description: 'A cache of memory registrations',
    libraries_private: hide_archive.format('regcache'))
endif

regcache_shared_dep = declare_dependency(link_with: libregcache.get_shared_lib(),
  include_directories: public_inc)
regcache_static_dep = declare_dependency(link_with: libregcache.get_static_lib(),
  link_args: hide_archive.format('regcache'),
  include_directories: public_inc, dependencies: [threads_dep, dl_dep])
regcache_dep = want_static ? regcache_static_dep : regcache_shared_dep

# By pkg-config name: the shared dependency and the static one.
modules = {'regcache': [regcache_shared_dep, regcache_static_dep]}
libraries = [libregcache.get_shared_lib()]
subdir('backend')
foreach name, deps : modules
  # The first also answers a dependency() that does not say which it wants.
  foreach static : [want_static, not want_static]
    meson.override_dependency(name, deps[static.to_int()], static: static)
  endforeach
endforeach

if not meson.is_subproject()
  subdir('host')
  subdir('tools')
endif
