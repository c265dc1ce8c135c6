# SPDX-License-Identifier: BSD-2-Clause
if regcache_verbs_dep.found()
  verbs_example = executable('rdma_read_write', 'rdma_read_write.c', 'link.c',
    c_args: strict_args, dependencies: regcache_verbs_dep)
endif
