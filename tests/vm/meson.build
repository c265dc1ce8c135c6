# SPDX-License-Identifier: BSD-2-Clause
if sanitized or not regcache_verbs_dep.found()
  subdir_done()
endif

verbs_test = executable('test_verbs', 'test_verbs.c', 'wire.c', '../../examples/verbs/link.c',
  include_directories: include_directories('../../examples/verbs'),
  dependencies: [support_dep, regcache_verbs_dep])

# One test, so that the guest boots once.
test('verbs', with_rdma, suite: 'vm', timeout: 900,
  args: ['-t', '800', '--', files('run-verbs'), verbs_test, get_variable('verbs_example', [])])
