# SPDX-License-Identifier: BSD-2-Clause
old_cuda_standins += {'10.2': [meson.current_build_dir(),
  shared_library('cuda', '../version.c', c_args: '-DDRIVER_VERSION=10020',
    link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'hidden.map',
    link_depends: 'hidden.map', kwargs: cuda_standin_kwargs)]}
