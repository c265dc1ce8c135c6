# SPDX-License-Identifier: BSD-2-Clause
sources = files('backend.c', 'bridge.c', 'changes.c')
