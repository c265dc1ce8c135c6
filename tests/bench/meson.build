# SPDX-License-Identifier: BSD-2-Clause

bench_inc = include_directories('.')
libfloor = shared_library('bench-floor', 'subject/libfloor.c',
  c_args: strict_args, include_directories: bench_inc, dependencies: threads_dep)

# Subject NAME is subject/NAME.[ch], and its worker is bench-NAME.
subjects = {
  'regcache': declare_dependency(compile_args: '-DCUDA_STANDIN="@0@"'.format(cuda_standin.full_path()),
    dependencies: [regcache_shared_dep, cuda_standin_dep.partial_dependency(includes: true)]),
  'none': declare_dependency(),
  'floor': declare_dependency(link_with: libfloor),
}

if 'verbs' in adapters
  loaded = [cuda_standin, adapters['verbs'], verbs_standin]
  subjects += {'regcache': declare_dependency(
    compile_args: ['-DVERBS_ADAPTER="@0@"'.format(adapters['verbs'].full_path()),
                   '-DVERBS_STANDIN="@0@"'.format(verbs_standin.full_path())],
    dependencies: [subjects['regcache'], verbs_standin_dep])}
else
  loaded = [cuda_standin]
endif

# Neither peer's cache is a stable interface, so ask the headers what they have.
ucx_dep = dependency('ucx-ucs', version: '>= 1.12', required: false, include_type: 'system')
ucx_header = 'ucs/memory/rcache.h'
with_ucx = {'args': '-std=gnu11', 'dependencies': ucx_dep}
if ucx_dep.found() and cc.check_header(ucx_header, kwargs: with_ucx)
  prefix = '#include <@0@>'.format(ucx_header)
  args = ['-std=gnu11', '-DUCX_VERSION="@0@"'.format(ucx_dep.version())]
  if cc.has_member('ucs_rcache_params_t', 'alignment', prefix: prefix, kwargs: with_ucx)
    args += '-DUCX_ALIGNS_IN_OPEN'
  endif
  if cc.has_member('ucs_rcache_ops_t', 'merge', prefix: prefix, kwargs: with_ucx)
    args += '-DUCX_HAS_MERGE'
  endif
  flag = 'UCS_RCACHE_FLAG_NEED_LRU_LOCK'
  has_flag = cc.has_header_symbol(ucx_header, flag, kwargs: with_ucx)
  args += '-DUCX_THREADED_FLAGS=' + (has_flag ? flag : '0')
  subjects += {'ucx': declare_dependency(compile_args: args, dependencies: ucx_dep)}
endif

bench_ompi_dep = dependency('ompi', version: ['>= 4', '< 5'], required: false, include_type: 'system')
if bench_ompi_dep.found() and cc.has_header('opal/mca/rcache/base/base.h', dependencies: bench_ompi_dep)
  bench_opal_dep = cc.find_library('open-pal', dirs: bench_ompi_dep.get_variable('libdir'), required: false)
  if bench_opal_dep.found()
    subjects += {'ompi': declare_dependency(
      compile_args: '-DOMPI_VERSION_TEXT="@0@"'.format(bench_ompi_dep.version()),
      dependencies: [bench_ompi_dep.partial_dependency(compile_args: true), bench_opal_dep])}
  endif
endif

harness = static_library('bench-harness', 'device.c', 'filter.c', 'harness.c', 'interrupts.c',
  'latency.c', 'worker.c',
  c_args: strict_args + (uring_dep.found() ? ['-DHAVE_URING'] : []),
  dependencies: [threads_dep, uring_dep])
workloads = files('workload/crowd.c', 'workload/cuda.c', 'workload/hit.c', 'workload/host.c',
  'workload/key.c', 'workload/miss.c', 'workload/pin.c', 'workload/pool.c', 'workload/tail.c',
  'workload/thread.c', 'workload/trace.c', 'workload/verbs.c', 'workload/vmas.c')

# No PLT: with it, each call would take a jump that belongs to no subject.
workers = []
foreach name, dep : subjects
  workers += executable('bench-' + name, 'subject' / name + '.c', workloads,
    c_args: strict_args + ['-DSUBJECT_HEADER="subject/@0@.h"'.format(name), '-fno-plt'],
    include_directories: bench_inc,
    link_with: harness,
    link_depends: loaded,
    dependencies: [dep, threads_dep, dl_dep])
endforeach
alias_target('bench-workers', workers)

if get_option('b_sanitize') == 'none' and not meson.is_cross_build()
  test('bench-smoke', find_program('python3'),
    args: [files('test_smoke.py'), workers[0].full_path()],
    depends: workers, suite: 'bench', timeout: 600)
endif

if import('fs').is_dir('peer')
  subdir('peer')
endif
