# SPDX-License-Identifier: BSD-2-Clause
sources = files('slots.c', 'uring.c')
