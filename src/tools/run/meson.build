# SPDX-License-Identifier: BSD-2-Clause

# It is preloaded into any program at all, so it must not need a sanitizer's runtime.
run_notice = shared_module('regcache-notice', 'notice.c',
  c_args: strict_args,
  include_directories: tool_inc,
  gnu_symbol_visibility: 'hidden',
  override_options: ['b_sanitize=none'],
  install: true,
  install_dir: adapter_dir / 'run',
  install_tag: 'runtime')

# The way from bindir to libdir, so that an installed tree can be moved.
bin_parts = (get_option('prefix') / get_option('bindir')).strip('/').split('/')
lib_parts = (get_option('prefix') / get_option('libdir')).strip('/').split('/')
shared_parts = 0
foreach part : bin_parts
  if shared_parts == lib_parts.length() or part != lib_parts[shared_parts]
    break
  endif
  shared_parts += 1
endforeach
bin_to_lib = '.'
foreach i : range(shared_parts, bin_parts.length())
  bin_to_lib = bin_to_lib / '..'
endforeach
foreach i : range(shared_parts, lib_parts.length())
  bin_to_lib = bin_to_lib / lib_parts[i]
endforeach

run_config = configuration_data()
run_config.set_quoted('INSTALLED_ADAPTERS', bin_to_lib / 'regcache')
fabric_libdir = '/usr/lib'
if fabric_dep.found()
  fabric_libdir = fabric_dep.get_variable(pkgconfig: 'libdir', default_value: fabric_libdir)
endif
run_config.set_quoted('FABRIC_PROVIDERS', fabric_libdir / 'libfabric')
configure_file(output: 'run_config.h', configuration: run_config)

regcache_run = executable('regcache-run', 'environment.c', 'main.c', 'report.c', 'verbs.c',
  '../../base/parse.c', adapter_sources,
  c_args: strict_args,
  include_directories: tool_inc,
  dependencies: [regcache_dep, dl_dep],
  install: true,
  install_rpath: '$ORIGIN' / bin_to_lib)
