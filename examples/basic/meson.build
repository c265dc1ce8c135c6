# SPDX-License-Identifier: BSD-2-Clause
regcache_demo = executable('regcache-demo', 'demo.c', 'transport.c',
  c_args: strict_args + (regcache_uring_dep.found() ? ['-DHAVE_URING'] : []),
  dependencies: [regcache_dep, regcache_uring_dep])
