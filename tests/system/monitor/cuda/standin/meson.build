# SPDX-License-Identifier: BSD-2-Clause
cuda_standin_sources = files('alloc.c', 'call.c', 'context.c', 'export.c', 'host.c', 'ipc.c',
  'pointer.c', 'spans.c', 'vmm.c')
cuda_standin_parts = static_library('cuda-standin', cuda_standin_sources, pic: true,
  include_directories: private_inc, dependencies: threads_dep)

cuda_standin_kwargs = {'link_whole': cuda_standin_parts, 'soversion': '1',
  'include_directories': private_inc, 'dependencies': threads_dep}

# In a folder of its own, so that only a test that names the folder, or links it, finds it.
cuda_standin = shared_library('cuda', 'version.c', c_args: '-DDRIVER_VERSION=13000',
  kwargs: cuda_standin_kwargs)
cuda_standin_dir = meson.current_build_dir()
# For a test that includes standin_cuda.h. The library's dlopen() then finds the same copy.
cuda_standin_dep = declare_dependency(link_with: cuda_standin,
  include_directories: [include_directories('.'), private_inc])

# By release: the folder, and the library.
old_cuda_standins = {}
subdir('10.2')
subdir('11.2')
