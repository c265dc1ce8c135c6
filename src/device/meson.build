# SPDX-License-Identifier: BSD-2-Clause
core_headers += files('../../include/regcache/device.h')
core_sources += files('device.c')
core_sources += files('cuda_ipc.c', 'cuda_ipc_desc.c', 'cuda_ipc_handle.c')
core_headers += files('../../include/regcache/cuda_ipc.h')
