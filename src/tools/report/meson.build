# SPDX-License-Identifier: BSD-2-Clause

report_dir = adapter_dir / 'report'
regcache_replay = executable('regcache-replay', 'replay.c',
  c_args: strict_args,
  include_directories: tool_inc,
  dependencies: regcache_dep,
  install: true,
  install_dir: report_dir,
  install_rpath: adapter_rpath)

install_data('advice.py', 'job.py', 'main.py', 'page.py', 'plot.py', 'reader.py', 'sections.py',
  'sizing.py', 'summary.py', 'text.py', 'units.py', install_dir: report_dir, install_tag: 'runtime')

# Each copy of the command says where its modules and the replay are, from where it is.
installed_report = bin_to_lib / 'regcache' / 'report'
regcache_report = configure_file(input: 'regcache-report.in', output: 'regcache-report',
  configuration: {'MODULES': meson.current_source_dir(), 'REPLAY': '.',
                  'VERSION': meson.project_version()})
install_data(configure_file(input: 'regcache-report.in', output: 'regcache-report.installed',
    configuration: {'MODULES': installed_report, 'REPLAY': installed_report,
                    'VERSION': meson.project_version()}),
  rename: 'regcache-report', install_dir: get_option('bindir'), install_mode: 'rwxr-xr-x',
  install_tag: 'runtime')
