# SPDX-License-Identifier: BSD-2-Clause

# A sanitizer's malloc holds freed memory back, so no address would get new pages.
if get_option('examples') and not sanitized
  test('demo', executable('test_demo', 'test_demo.c', dependencies: [support_dep, regcache_dep]),
    args: regcache_demo, suite: 'demo', timeout: 600)
endif

if is_variable('provider_example')
  test('provider', provider_example, suite: 'demo', timeout: 120)
  # Its checks can fail: a cache that waits to be told of page changes goes stale.
  test('provider_catches_a_stale_cache', find_program('sh'), env: {'REGCACHE_MONITOR': 'manual'},
    args: ['-c', 'out=$("$0" 2>&1); status=$?; echo "$out"; [ $status != 77 ] || exit 77; ' +
                 'echo "$out" | grep -q "the wrong bytes"', provider_example],
    suite: 'demo', timeout: 120)
endif

if is_variable('gpu_example')
  # A file that is no library hides the runtime of that name.
  foreach name : ['libcuda.so.1', 'libhsa-runtime64.so.1', 'libze_loader.so.1']
    configure_file(output: name, configuration: {})
  endforeach
  no_runtimes = meson.current_build_dir()
  foreach vendor, standin : {'cuda': [cuda_standin, cuda_standin_dir],
                             'rocm': [rocm_standin, rocm_standin_dir],
                             'ze': [ze_standin, ze_standin_dir]}
    test('gpu_' + vendor, gpu_example, args: '--no-nic', depends: standin[0],
      env: {'LD_LIBRARY_PATH': standin[1] + ':' + no_runtimes}, suite: 'demo', timeout: 120)
  endforeach
  test('gpu_catches_a_cache_that_is_off', gpu_example, args: '--no-nic', should_fail: true,
    env: {'LD_LIBRARY_PATH': cuda_standin_dir, 'REGCACHE_DISABLE': '1'}, depends: cuda_standin,
    suite: 'demo', timeout: 120)
  test('gpu_says_what_it_lacks', find_program('sh'), env: {'LD_LIBRARY_PATH': no_runtimes},
    args: ['-c', 'out=$("$0"); [ $? = 77 ] && echo "$out" | grep "libcuda.so.1 cannot be loaded"',
           gpu_example],
    suite: 'demo', timeout: 120)
  # A real runtime maps memory where the sanitizers keep their shadow.
  if not sanitized
    test('gpu', gpu_example, args: '--no-nic', suite: 'demo', timeout: 120)
  endif
endif
