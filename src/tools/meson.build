# SPDX-License-Identifier: BSD-2-Clause
subdir('run')
subdir('check')
subdir('info')
