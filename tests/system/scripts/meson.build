# SPDX-License-Identifier: BSD-2-Clause
if not sanitized
  foreach name : ['layers', 'summary']
    test(name, find_program('python3'), args: files(f'test_@name@.py'),
      suite: 'scripts', timeout: 120)
  endforeach
endif
