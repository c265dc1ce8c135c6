# SPDX-License-Identifier: BSD-2-Clause
if not regcache_fabric_dep.found()
  subdir_done()
endif

# The MPI example and the tests stand on these too.
fabric_link_lib = static_library('fabric-link', 'job.c', 'link.c',
  c_args: strict_args, dependencies: [regcache_fabric_dep, threads_dep])
fabric_link_dep = declare_dependency(link_with: fabric_link_lib,
  include_directories: include_directories('.'), dependencies: [regcache_fabric_dep, threads_dep])

fabric_rdma_example = executable('fabric-rdma', 'rdma.c',
  c_args: strict_args, dependencies: fabric_link_dep)
