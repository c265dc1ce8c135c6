# SPDX-License-Identifier: BSD-2-Clause

# The adapters are installed where neither libfabric nor Open MPI looks unless it is told to.
adapter_dir = get_option('libdir') / 'regcache'
adapter_rpath = '$ORIGIN/../..'
adapter_inc = include_directories('.')
adapter_sources = files('common.c', 'passed.c')
# All may be loaded into one process, and must then share one copy of the monitors.
adapter_deps = [regcache_shared_dep, threads_dep, dl_dep]
# nodelete: a cache that its host never closed still points at the adapter's callbacks.
adapter_link_args = ['-Wl,-z,nodelete']

# By host: 'fabric', 'openmpi', 'verbs'.
adapters = {}
subdir('fabric')
subdir('openmpi')
subdir('verbs')
