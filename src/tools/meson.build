# SPDX-License-Identifier: BSD-2-Clause
tool_inc = [adapter_inc, include_directories('.', '..')]
subdir('run')
subdir('record')
subdir('report')
subdir('check')
subdir('info')
