# SPDX-License-Identifier: BSD-2-Clause

# What `regcache-run --report` and `--trace` preload.
preloaded = {
  'c_args': strict_args,
  'include_directories': tool_inc,
  'dependencies': adapter_deps,
  'gnu_symbol_visibility': 'hidden',
  'install': true,
  'install_dir': adapter_dir / 'record',
  'install_rpath': adapter_rpath + ':$ORIGIN',
  'install_tag': 'runtime',
}
run_record = shared_library('regcache-record', 'backend.c', 'caches.c', 'calls.c', 'file.c', 'json.c',
  'output.c', 'recorder.c', 'thread.c', 'trace.c', '../../base/text.c', kwargs: preloaded)
run_trace = shared_library('regcache-trace', 'trace_calls.c', link_with: run_record,
  kwargs: preloaded)
