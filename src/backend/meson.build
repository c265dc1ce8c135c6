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

  # Not both_libraries(): each of the two must lead to the core of its own kind.
  module = 'regcache-' + name
  map = meson.current_source_dir() / name / name + '.map'
  shared = shared_library(module, sources,
    c_args: strict_args,
    include_directories: private_inc,
    dependencies: [regcache_shared_dep, dep, threads_dep, dl_dep],
    gnu_symbol_visibility: 'hidden',
    link_args: '-Wl,--version-script=' + map,
    link_depends: map,
    version: meson.project_version(),
    install: installed,
    install_rpath: '$ORIGIN')
  archive = static_library(module, objects: shared.extract_all_objects(recursive: false),
    pic: true, install: installed)
  libraries += shared

  if installed
    install_headers('../../include/regcache' / name + '.h', subdir: 'regcache')
    pkgconfig.generate(shared, description: 'The @0@ backend of regcache'.format(name),
      requires: ['regcache >= ' + meson.project_version(), dep],
      libraries_private: hide_archive.format(module))
  endif
  modules += {module: [
    declare_dependency(link_with: shared, dependencies: [regcache_shared_dep, dep]),
    declare_dependency(link_with: archive, link_args: hide_archive.format(module),
      dependencies: [regcache_static_dep, dep]),
  ]}
  set_variable('regcache_@0@_dep'.format(name), modules[module][want_static.to_int()])
endforeach
