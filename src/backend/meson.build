# SPDX-License-Identifier: BSD-2-Clause

# A backend that needs another library is a library of its own. Its folder NAME sets `sources`
# and holds NAME.map; its header is regcache/NAME.h. The result is regcache_NAME_dep.
foreach name, dep : {'uring': uring_dep, 'verbs': verbs_dep, 'fabric': fabric_dep}
  sources = []
  if dep.found()
    subdir(name)
  endif
  if sources.length() == 0
    set_variable('regcache_@0@_dep'.format(name), dependency('', required: false))
    continue
  endif

  map = meson.current_source_dir() / name / name + '.map'
  lib = both_libraries('regcache-' + name, sources,
    c_args: strict_args,
    include_directories: private_inc,
    dependencies: [regcache_dep, dep, threads_dep, dl_dep],
    gnu_symbol_visibility: 'hidden',
    link_args: '-Wl,--version-script=' + map,
    link_depends: map,
    version: meson.project_version(),
    install: true)
  install_headers('../../include/regcache' / name + '.h', subdir: 'regcache')
  pkgconfig.generate(lib, description: 'The @0@ backend of regcache'.format(name),
    requires: ['regcache', dep])

  chosen = get_option('default_library') == 'static' ? lib.get_static_lib() : lib.get_shared_lib()
  own_dep = declare_dependency(link_with: chosen, dependencies: [regcache_dep, dep])
  set_variable('regcache_@0@_dep'.format(name), own_dep)
  set_variable('libregcache_' + name, lib)
  meson.override_dependency('regcache-' + name, own_dep)
endforeach
