# SPDX-License-Identifier: BSD-2-Clause
subdir('check')
subdir('info')
subdir('run')
