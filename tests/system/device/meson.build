# SPDX-License-Identifier: BSD-2-Clause

# Files that are no libraries hide any real runtime.
foreach name : ['libcuda.so.1', 'libhsa-runtime64.so.1', 'libze_loader.so.1']
  configure_file(output: name, configuration: {})
endforeach
no_runtimes_dir = meson.current_build_dir()
any_vendor_test = executable('test_device', 'test_device.c', 'rig.c', dependencies: [
  regcache_dep, support_dep, dl_dep, rocm_standin_dep.partial_dependency(includes: true),
  ze_standin_dep.partial_dependency(includes: true)])
# Through env, or Meson would put the stand-ins' folders in front of that one.
test('any-vendor', find_program('env'), suite: 'device', timeout: 120,
  args: ['LD_LIBRARY_PATH=' + no_runtimes_dir, any_vendor_test, cuda_standin, rocm_standin,
         ze_standin])

if not sanitized
  test('vendor-runtimes', executable('test_runtimes', 'test_runtimes.c', 'rig.c',
      include_directories: private_inc, dependencies: [regcache_dep, support_dep, dl_dep]),
    suite: 'device', timeout: 120)
  test('vendor-headers', find_program('vendor-headers'), suite: 'device', timeout: 300)
endif

cuda_ipc_test = executable('test-cuda-ipc', 'cuda_ipc.c', 'cuda_ipc_rig.c',
  include_directories: private_inc, dependencies: [regcache_dep, support_dep, threads_dep, dl_dep])
test('cuda-ipc-standin', cuda_ipc_test, env: {'LD_LIBRARY_PATH': cuda_standin_dir},
  depends: cuda_standin, suite: 'cuda', timeout: 120)
# The real driver maps memory where the sanitizers keep their shadow.
if not sanitized
  test('cuda-ipc-gpu', cuda_ipc_test, args: '--may-skip', suite: 'cuda', timeout: 300)
endif
