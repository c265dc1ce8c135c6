# SPDX-License-Identifier: BSD-2-Clause

# The quick checks. Those that build the project again are in ./run.
if sanitized
  subdir_done()
endif

package_env = environment({
  'BUILD_DIR': meson.project_build_root(),
  'COMPILER': ' '.join(cc.cmd_array()),
  'PYTHONDONTWRITEBYTECODE': '1',
})
foreach name : ['code_in_docs', 'headers', 'libraries', 'manual']
  test(name.replace('_', '-'), find_program('python3'), args: files('test_@0@.py'.format(name)),
    env: package_env, depends: [libraries, libregcache.get_static_lib(), man_pages],
    suite: 'package', timeout: 300)
endforeach
