# SPDX-License-Identifier: BSD-2-Clause
if regcache_uring_dep.found()
  provider_example = executable('provider', 'main.c', 'domain.c', 'endpoint.c', 'mr.c', 'nic.c',
    c_args: strict_args, dependencies: [regcache_uring_dep, threads_dep])
endif
