# SPDX-License-Identifier: BSD-2-Clause

# The targets bring their own compiler and sanitizers, so one build of them is enough.
if sanitized or meson.is_cross_build() or get_option('assertions') == 'false' or not get_option('reloc')
  subdir_done()
endif

clang = find_program('clang', required: false)
if not clang.found() or run_command(clang, '-fsanitize=fuzzer,address,undefined', '-x', 'c',
    '/dev/null', '-Wl,--unresolved-symbols=ignore-all', '-o', meson.project_build_root() / 'fuzz-probe',
    check: false).returncode() != 0
  test('fuzz', find_program('sh'), suite: 'fuzz',
    args: ['-c', 'echo "clang or its libFuzzer is missing"; [ "$CI" = true ] || exit 77; exit 1'])
  subdir_done()
endif

fuzz_compile = [clang, '-std=c11', config_args, '-O1', '-gline-tables-only',
  '-fsanitize=fuzzer,address,undefined', '-fno-sanitize-recover=all', core_args,
  '-I' + meson.project_source_root() / 'include', '-I' + meson.project_source_root() / 'src']

fuzz_objects = []
foreach source : core_sources + cache_model_sources
  fuzz_objects += custom_target(input: source, output: '@0@.o'.format(fuzz_objects.length()),
    depfile: '@0@.d'.format(fuzz_objects.length()),
    command: [fuzz_compile, '-w', '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'])
endforeach

here = meson.current_source_dir()
fuzz_runs = {
  'operations': ['-runs=3000', '-max_len=2048', '-len_control=0'],
  'mappings': ['-runs=300', '-max_len=256', '-len_control=0'],
  'environment': ['-runs=10000', '-max_len=512', '-close_fd_mask=2',
                  '-seed_inputs=' + here / 'environment.seed', '-dict=' + here / 'environment.dict'],
}

# The stand-in for kdreg2 does nothing until that monitor is opened. It stands for the kernel, which
# no sanitizer sees.
mappings_inputs = files('../../src/tools/check/call.c')
mappings_args = ['-I' + meson.project_source_root() / 'src/tools']
mappings_monitors = ['auto']
if is_variable('kdreg2_wraps')
  mappings_inputs += custom_target(input: '../system/monitor/kdreg2/standin.c', output: 'standin.o',
    depfile: 'standin.d',
    command: [fuzz_compile, mappings_args, '-fno-sanitize=all', '-w', '-MD', '-MF', '@DEPFILE@',
              '-c', '@INPUT@', '-o', '@OUTPUT@'])
  mappings_args += kdreg2_wraps
  mappings_monitors += 'kdreg2'
endif

foreach name, arguments : fuzz_runs
  maps = name == 'mappings'
  target = custom_target(input: [name + '.c', fuzz_objects, maps ? mappings_inputs : []],
    output: 'fuzz-' + name, depend_files: 'fuzz.h',
    command: [fuzz_compile, maps ? mappings_args : [], '@INPUT@', '-o', '@OUTPUT@'])
  foreach monitor : maps ? mappings_monitors : ['auto']
    test('fuzz_' + name + (monitor == 'auto' ? '' : '_' + monitor), find_program('env'),
      args: [target.full_path(), '-seed=1', '-verbosity=0', '-print_final_stats=1', arguments],
      env: {'REGCACHE_MONITOR': monitor}, depends: target, workdir: meson.current_build_dir(),
      suite: 'fuzz', timeout: 600)
  endforeach
endforeach
