# SPDX-License-Identifier: BSD-2-Clause
# In a folder of its own, so that only a test that links it or names the folder finds it.
ze_standin = shared_library('ze_loader', 'libze.c', soversion: '1',
  include_directories: private_inc, dependencies: threads_dep)
ze_standin_dir = meson.current_build_dir()
# For #include "ze_calls.h"
ze_standin_dep = declare_dependency(link_with: ze_standin,
  include_directories: [include_directories('.'), private_inc])
