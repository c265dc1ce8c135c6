# SPDX-License-Identifier: BSD-2-Clause
gpu_example = executable('gpu-tensors', 'main.c', 'gpu.c', 'nic.c',
  c_args: strict_args + (regcache_verbs_dep.found() ? ['-DHAVE_VERBS'] : []),
  dependencies: [regcache_dep, regcache_verbs_dep, dl_dep])
