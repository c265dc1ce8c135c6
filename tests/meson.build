# SPDX-License-Identifier: BSD-2-Clause

cmocka_dep = dependency('cmocka', required: get_option('tests'))
if get_option('bench') or cmocka_dep.found()
  subdir('system/monitor/cuda/standin')
  if 'verbs' in adapters
    subdir('system/host/verbs/standin')
  endif
endif
if get_option('bench')
  subdir('bench')
endif
if not cmocka_dep.found()
  subdir_done()
endif

# A test that cannot run under a sanitizer, or learns nothing there, is not declared there.
sanitized = get_option('b_sanitize') != 'none'

support_inc = include_directories('support')
support_lib = static_library('support', 'support/support.c',
  include_directories: public_inc, dependencies: cmocka_dep)
support_dep = declare_dependency(link_with: support_lib, include_directories: support_inc,
  dependencies: [cmocka_dep, threads_dep])

# For tests that run each case in a child (scenario.h), pin real pages (pins.h) or filter system
# calls (sandbox.h).
scenario_lib = static_library('scenario', 'support/pins.c', 'support/sandbox.c',
  'support/scenario.c',
  c_args: '-DSANITIZED=@0@'.format(sanitized.to_int()),
  dependencies: [support_dep, check_dep])
scenario_dep = declare_dependency(link_with: scenario_lib, dependencies: [support_dep, check_dep])
# The same, with a stand-in device and ways to observe the library (faults.h).
faults_lib = static_library('faults', 'support/device.c', 'support/observe.c',
  'support/patcher.c', dependencies: scenario_dep)
faults_dep = declare_dependency(link_with: faults_lib, dependencies: scenario_dep)
# A sanitizer refuses `hooks` and `reloc`, and `strict` runs no code that these two do not.
scenario_args = sanitized ? ['--seconds', '0.1', '*/auto', '*/uffd', '*/default'] : []
sandboxed = executable('sandboxed', 'support/sandboxed.c', dependencies: scenario_dep)
# The library starts its thread again in a forked child, which ThreadSanitizer allows on request.
# Left alone, it also sleeps for a second in each child that exits with a cache open.
scenario_env = environment()
scenario_env.append('TSAN_OPTIONS', 'die_after_fork=0', 'atexit_sleep_ms=0', separator: ':')

# Runs its arguments where there is an RDMA device; `in_guest` always uses the guest.
with_rdma = find_program('vm/with-rdma')
in_guest = find_program('vm/in-guest')

# A real connection (vm/wire.h).
if regcache_verbs_dep.found() and not sanitized
  wire_dep = declare_dependency(include_directories: ['vm', '../examples/verbs'],
    dependencies: [support_dep, regcache_verbs_dep])
  wire_dep = declare_dependency(dependencies: wire_dep,
    link_with: static_library('wire', 'vm/wire.c', '../examples/verbs/link.c',
      dependencies: wire_dep))
endif

subdir('unit')
subdir('system')
subdir('vm')
subdir('model')
subdir('fuzz')
