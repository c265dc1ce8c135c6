# SPDX-License-Identifier: BSD-2-Clause

test_soak = executable('test_soak', 'test_soak.c', 'cache.c', 'calls.c', 'holds.c', 'journal.c',
  'op_advice.c', 'op_files.c', 'op_fork.c', 'op_gets.c', 'op_heap.c', 'op_limits.c', 'op_maps.c',
  'op_paging.c', 'op_pieces.c', 'op_signals.c', 'process.c', 'program.c', 'recovery.c', 'zones.c',
  dependencies: [faults_dep, cc.find_library('rt', required: false)])

# Seconds by monitor. CI has several builds, and time for a long soak in only the main one.
soaks = {'auto': 5}
if with_assertions and with_reloc and not sanitized
  soaks = {'auto': 57, 'strict': 3, 'uffd': 3, 'hooks': 3}
endif
foreach monitor, seconds : soaks
  test('soak_' + monitor, test_soak, args: ['--seconds', seconds.to_string()],
    env: {'REGCACHE_MONITOR': monitor}, suite: 'soak', timeout: 600)
endforeach

# The same program on the stand-in for the kdreg2 module.
if 'hooks' in soaks
  test('soak_kdreg2', executable('test_soak_kdreg2', 'kdreg2.c',
      objects: test_soak.extract_all_objects(recursive: false),
      link_args: '-Wl,--wrap=rgc_oracle_uring',
      dependencies: [kdreg2_standin_dep, cc.find_library('rt', required: false)]),
    args: ['--seconds', '3'], env: {'REGCACHE_MONITOR': 'kdreg2'}, suite: 'soak', timeout: 600)
endif
