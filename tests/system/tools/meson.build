# SPDX-License-Identifier: BSD-2-Clause

test_info = find_program('test_info.py')
test_info_args = [regcache_info, sandboxed, meson.project_version()]
test('info', test_info, args: test_info_args + ['Arguments', 'Description'] +
  (sanitized ? ['Check.test_auto_is_safe'] : ['Platform', 'Check']),
  env: {'SANITIZED': sanitized.to_string(), 'TSAN_OPTIONS': 'die_after_fork=0:atexit_sleep_ms=0',
        'ROCM_STANDIN': rocm_standin_dir, 'ZE_STANDIN': ze_standin_dir,
        'NO_RUNTIMES': no_runtimes_dir},
  depends: [rocm_standin, ze_standin], suite: 'tools', timeout: 600)
