# SPDX-License-Identifier: BSD-2-Clause

# No monitor patches GOT entries under a sanitizer.
if sanitized
  subdir_done()
endif

# Built in any case, so that it is linted.
test_left_out = executable('test_left_out', 'test_left_out.c', dependencies: faults_dep)
if not with_reloc
  test('reloc_left_out', test_left_out, suite: 'ports')
  subdir_done()
endif

late_objects = []
foreach name, flags : {
  'lazy': ['-Wl,-z,lazy'],
  'now': ['-Wl,-z,relro,-z,now'],
  'no_plt': ['-fno-plt'],
  'slow': ['-DSLOW'],
  'sysv_hash': ['-Wl,--hash-style=sysv'],
}
  late_objects += shared_module('late_' + name, 'late.c', name_prefix: '',
    c_args: flags[0].startswith('-Wl') ? [] : flags, link_args: flags,
    dependencies: dl_dep, build_rpath: '$ORIGIN')
endforeach
foreach name, flags : {'own_heap': [], 'own_heap_sized': ['-DWITH_SIZES']}
  late_objects += shared_module(name, 'own_heap.c', name_prefix: '', link_args: '-Wl,-z,lazy',
    c_args: flags + ['-fno-builtin'] + cc.get_supported_arguments('-fsemantic-interposition'))
endforeach

# A position-dependent program makes its PLT entries the addresses of libc's functions.
foreach name, flag : {'reloc': 'pie', 'reloc_no_pie': 'no-pie'}
  program = executable('test_' + name, 'test_reloc.c', dependencies: scenario_dep,
    c_args: ['-f' + flag, '-fno-builtin'], link_args: '-' + flag, build_rpath: '$ORIGIN')
  test(name, program, args: flag == 'pie' ? [] : ['it_works*', 'later_*', 'a_block*'],
    depends: late_objects, suite: 'ports', timeout: 900)
endforeach
