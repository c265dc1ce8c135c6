# SPDX-License-Identifier: BSD-2-Clause
# tests/meson.build enters standin/, since the benchmark uses it too.
cuda_test = executable('test-cuda', 'cuda.c', 'exports.c', 'frees.c', 'hits.c', 'kinds.c',
  'memops.c', 'report.c', 'rig.c',
  include_directories: private_inc, dependencies: [regcache_dep, support_dep, dl_dep])
test('cuda-standin', cuda_test, env: {'LD_LIBRARY_PATH': cuda_standin_dir}, depends: cuda_standin,
  suite: 'cuda', timeout: 120)
# The real driver maps memory where the sanitizers keep their shadow.
if not sanitized
  test('cuda-gpu', cuda_test, args: '--may-skip', suite: 'cuda', timeout: 300)
  test('cuda-header', find_program('check-header'), suite: 'cuda', timeout: 300)
endif

cuda_old_test = executable('test-cuda-old', 'old_driver.c', 'rig.c',
  include_directories: private_inc, dependencies: [regcache_dep, support_dep, dl_dep])
foreach release, standin : old_cuda_standins
  test('cuda-' + release, cuda_old_test, env: {'LD_LIBRARY_PATH': standin[0]}, depends: standin[1],
    suite: 'cuda', timeout: 60)
endforeach

# A file that is no library hides any real driver.
configure_file(input: 'no_driver.c', output: 'libcuda.so.1', copy: true)
test('cuda-no-driver',
  executable('test-cuda-no-driver', 'no_driver.c', dependencies: [regcache_dep, support_dep]),
  env: {'LD_LIBRARY_PATH': meson.current_build_dir()}, suite: 'cuda', timeout: 60)
