# SPDX-License-Identifier: BSD-2-Clause
project('regcache', 'c',
  version: '1.1.0',
  license: 'BSD-2-Clause',
  meson_version: '>= 1.0',
  # werror: or a parent project's would apply to us, under compilers that we have never seen.
  default_options: ['c_std=c11', 'warning_level=2', 'werror=false', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
pkgconfig = import('pkgconfig')

with_reloc = get_option('reloc') and host_machine.cpu_family() in ['x86_64', 'aarch64']
# A project that embeds us chooses its build type for its own sake, and must not be aborted for it.
with_assertions = get_option('assertions') == 'true' or (get_option('assertions') == 'auto' and
  get_option('buildtype') == 'debug' and not meson.is_subproject())
# The tests see these too, since they include the library's own headers.
config_args = ['-D_GNU_SOURCE']
foreach name, on : {'RELOC': with_reloc, 'RSEQ': get_option('rseq'), 'ASSERTIONS': with_assertions}
  config_args += '-DRGC_WITH_@0@=@1@'.format(name, on.to_int())
endforeach
add_project_arguments(config_args, language: 'c')

public_inc = include_directories('include')
private_inc = include_directories('include', 'src')
# For everything that is installed, and for the examples.
strict_args = ['-Wconversion', '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes']

threads_dep = dependency('threads')
dl_dep = cc.has_function('dlopen') ? declare_dependency() : cc.find_library('dl')
uring_dep = dependency('liburing', version: '>= 2.1', required: get_option('uring'))
verbs_dep = dependency('libibverbs', required: get_option('verbs'))
fabric_dep = dependency('libfabric', version: '>= 1.17', required: get_option('fabric'))

subdir('src')
if not meson.is_subproject()
  if get_option('examples')
    subdir('examples')
  endif
  subdir('docs')
  subdir('tests')
endif
