# SPDX-License-Identifier: BSD-2-Clause

# The newest call that we need came with rdma-core 35.
if cc.has_header_symbol('infiniband/verbs.h', 'ibv_is_fork_initialized', dependencies: verbs_dep,
                        required: get_option('verbs'))
  sources = files('efa.c', 'fork.c', 'verbs.c')
endif
