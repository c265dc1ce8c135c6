# SPDX-License-Identifier: BSD-2-Clause
example_peer = executable('example-peer', 'peer.c', c_args: strict_args, dependencies: regcache_dep)
