# SPDX-License-Identifier: BSD-2-Clause
# In a folder of its own, so that only a test that links it or names the folder finds it.
rocm_standin = shared_library('hsa-runtime64', 'libhsa.c', soversion: '1',
  include_directories: private_inc, dependencies: threads_dep)
rocm_standin_dir = meson.current_build_dir()
# For #include "hsa_api.h"
rocm_standin_dep = declare_dependency(link_with: rocm_standin,
  include_directories: [include_directories('.'), private_inc])
