# SPDX-License-Identifier: BSD-2-Clause
bench_peer = executable('bench-peer', 'peer.c', dependencies: regcache_dep)
