# SPDX-License-Identifier: BSD-2-Clause

# The page-change cases, for `regcache-info --check` and for the tests.
check_deps = [regcache_dep, regcache_uring_dep, threads_dep, dl_dep]
check_inc = include_directories('..', '../..')
check_lib = static_library('check',
  'call.c', 'cases_advice.c', 'cases_fork.c', 'cases_heap.c', 'cases_loader.c', 'cases_mapping.c',
  'cases_shared.c', 'child.c', 'oracle.c', 'oracle_pipe.c', 'oracle_uring.c', 'subject.c',
  'trial.c',
  c_args: strict_args + (regcache_uring_dep.found() ? ['-DRGC_HAVE_URING'] : []),
  include_directories: check_inc, dependencies: check_deps)
check_dep = declare_dependency(link_with: check_lib, dependencies: check_deps,
  include_directories: check_inc)
