# SPDX-License-Identifier: BSD-2-Clause
own_backend_example = executable('own_backend', 'own_backend.c',
  c_args: strict_args, dependencies: regcache_dep)
