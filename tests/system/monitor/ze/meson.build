# SPDX-License-Identifier: BSD-2-Clause
subdir('standin')
