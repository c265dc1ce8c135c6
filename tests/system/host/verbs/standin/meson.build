# SPDX-License-Identifier: BSD-2-Clause

# In a folder of its own, so that nothing finds it in place of the real one.
verbs_standin_dep = declare_dependency(include_directories: '../../../backend',
  dependencies: [verbs_dep.partial_dependency(compile_args: true), threads_dep])
verbs_standin = shared_library('ibverbs', 'domains.c', '../../../backend/standin_verbs.c',
  soversion: '1', dependencies: verbs_standin_dep)
