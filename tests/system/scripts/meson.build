# SPDX-License-Identifier: BSD-2-Clause
if not sanitized
  test('summary', find_program('python3'), args: files('test_summary.py'),
    suite: 'scripts', timeout: 120)
endif
