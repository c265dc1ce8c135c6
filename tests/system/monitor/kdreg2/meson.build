# SPDX-License-Identifier: BSD-2-Clause

# The linker cannot wrap a call that has been resolved before it.
if get_option('b_lto')
  kdreg2_standin_dep = disabler()
  subdir_done()
endif

kdreg2_wraps = []
foreach symbol : ['rgc_syscall', 'rgc_call6', 'rgc_map_at', 'rgc_unmap_via', 'rgc_advise',
                  'rgc_allocator_bypasses_libc', 'close', 'ftruncate64', 'fallocate64']
  kdreg2_wraps += '-Wl,--wrap=' + symbol
endforeach
# It stands for the kernel, which no sanitizer sees.
kdreg2_standin = static_library('kdreg2_standin', 'standin.c', c_args: '-fno-sanitize=all',
  include_directories: [private_inc, check_inc])
kdreg2_standin_dep = declare_dependency(link_whole: [kdreg2_standin, libregcache.get_static_lib()],
  link_args: kdreg2_wraps, include_directories: include_directories('..'),
  dependencies: faults_dep)

test('kdreg2', executable('test_kdreg2', 'test_kdreg2.c', dependencies: kdreg2_standin_dep),
  suite: 'kdreg2', timeout: 600, env: scenario_env)
test('kdreg2_races',
  executable('test_kdreg2_races', '../pages/test_races.c', dependencies: kdreg2_standin_dep),
  args: ['--seconds', '0.1', '*/kdreg2'], suite: 'kdreg2', timeout: 600, env: scenario_env)
