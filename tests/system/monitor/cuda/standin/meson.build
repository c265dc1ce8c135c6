# SPDX-License-Identifier: BSD-2-Clause
# In a folder of its own, so that only a test that names the folder finds it.
cuda_standin = shared_library('cuda', 'libcuda.c', soversion: '1',
  include_directories: private_inc, dependencies: threads_dep)
cuda_standin_dir = meson.current_build_dir()
