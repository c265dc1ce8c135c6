# SPDX-License-Identifier: BSD-2-Clause
if not regcache_fabric_dep.found()
  subdir_done()
endif

mpi_example = executable('mpi-transport', 'main.c', 'transport.c',
  c_args: strict_args, dependencies: fabric_link_dep)
