# SPDX-License-Identifier: BSD-2-Clause

test_info = find_program('test_info.py')
test_info_args = [regcache_info, sandboxed, meson.project_version()]
test('info', test_info, args: test_info_args + ['Arguments', 'Description'] +
  (sanitized ? ['Check.test_auto_is_safe'] : ['Platform', 'Check']),
  env: {'SANITIZED': sanitized.to_string(), 'TSAN_OPTIONS': 'die_after_fork=0:atexit_sleep_ms=0',
        'ROCM_STANDIN': rocm_standin_dir, 'ZE_STANDIN': ze_standin_dir,
        'NO_RUNTIMES': no_runtimes_dir},
  depends: [rocm_standin, ze_standin], suite: 'tools', timeout: 600)

if adapters.keys().length() == 0
  subdir_done()
endif
# The tool's own code is the same in every build, and a sanitizer can watch only what is preloaded.
report_cases = ['Recording', 'Replay']
if with_assertions and with_reloc and not sanitized
  report_cases += ['Host', 'Advice', 'Reading', 'ManyRanks']
endif
test('report', find_program('test_report.py'),
  args: [regcache_run, regcache_report,
         executable('workload', 'workload.c', dependencies: [support_dep, regcache_shared_dep, dl_dep],
           export_dynamic: true),
         report_cases],
  env: scenario_env, depends: [host_needs, regcache_replay], suite: 'tools', timeout: 600)
