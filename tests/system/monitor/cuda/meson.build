# SPDX-License-Identifier: BSD-2-Clause
subdir('standin')

cuda_test = executable('test-cuda', 'cuda.c',
  include_directories: private_inc, dependencies: [regcache_dep, support_dep, dl_dep])
test('cuda-standin', cuda_test, env: {'LD_LIBRARY_PATH': cuda_standin_dir}, depends: cuda_standin,
  suite: 'cuda', timeout: 120)
# The real driver maps memory where the sanitizers keep their shadow.
if not sanitized
  test('cuda-gpu', cuda_test, args: '--may-skip', suite: 'cuda', timeout: 300)
endif

# A file that is no library hides any real driver.
configure_file(input: 'no_driver.c', output: 'libcuda.so.1', copy: true)
test('cuda-no-driver',
  executable('test-cuda-no-driver', 'no_driver.c', dependencies: [regcache_dep, support_dep]),
  env: {'LD_LIBRARY_PATH': meson.current_build_dir()}, suite: 'cuda', timeout: 60)
