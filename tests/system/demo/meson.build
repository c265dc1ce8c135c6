# SPDX-License-Identifier: BSD-2-Clause

# A sanitizer's malloc holds freed memory back, so no address would get new pages.
if get_option('examples') and not sanitized
  test('demo', executable('test_demo', 'test_demo.c', dependencies: [support_dep, regcache_dep]),
    args: regcache_demo, suite: 'demo', timeout: 600)
endif

if is_variable('provider_example')
  test('provider', provider_example, suite: 'demo', timeout: 120)
  # Its checks can fail: a cache that waits to be told of page changes goes stale.
  test('provider_catches_a_stale_cache', find_program('sh'), env: {'REGCACHE_MONITOR': 'manual'},
    args: ['-c', 'out=$("$0" 2>&1); status=$?; echo "$out"; [ $status != 77 ] || exit 77; ' +
                 'echo "$out" | grep -q "the wrong bytes"', provider_example],
    suite: 'demo', timeout: 120)
endif
