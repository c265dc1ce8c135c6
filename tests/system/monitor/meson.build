# SPDX-License-Identifier: BSD-2-Clause

foreach name, folder : {'listeners': 'track', 'descriptors': 'uffd', 'many_vmas': 'watch',
                        'mappings': 'watch', 'watches': 'watch', 'host': 'system',
                        'held_keys': 'patch', 'jumps': 'patch', 'fallbacks': 'system',
                        'results': 'watch', 'quirks': 'system', 'hooks_alone': 'system',
                        'gaps': 'watch', 'single_use': 'watch'}
  fault_tests += {name: executable('test_' + name, folder / f'test_@name@.c',
    dependencies: faults_dep)}
  test(name, fault_tests[name], args: scenario_args, suite: 'faults', timeout: 900,
    env: scenario_env)
endforeach

subdir('pages')
subdir('reloc')
subdir('kdreg2')
subdir('cuda')
subdir('rocm')
subdir('ze')
