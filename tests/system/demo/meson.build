# SPDX-License-Identifier: BSD-2-Clause

# A sanitizer's malloc holds freed memory back, so no address would get new pages.
if get_option('examples') and not sanitized
  test('demo', executable('test_demo', 'test_demo.c', dependencies: [support_dep, regcache_dep]),
    args: regcache_demo, suite: 'demo', timeout: 600)
endif
