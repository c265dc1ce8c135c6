# SPDX-License-Identifier: BSD-2-Clause
man_pages = []
lowdown = find_program('lowdown', required: get_option('man'))
if not lowdown.found()
  subdir_done()
endif

pages = [
  'regcache-info.1',
  'regcache-report.1',
  'regcache-run.1',
  'regcache.7',
  'regcache_check.3',
  'regcache_cuda_ipc_describe.3',
  'regcache_cuda_ipc_map.3',
  'regcache_cuda_ipc_open.3',
  'regcache_cuda_monitor_open.3',
  'regcache_fabric_backend.3',
  'regcache_fabric_bridge_open.3',
  'regcache_get.3',
  'regcache_get_key.3',
  'regcache_get_pieces.3',
  'regcache_in_callback.3',
  'regcache_invalidate.3',
  'regcache_list_settings.3',
  'regcache_memory_of.3',
  'regcache_monitor_create.3',
  'regcache_monitor_listen.3',
  'regcache_monitor_open.3',
  'regcache_monitor_query.3',
  'regcache_open.3',
  'regcache_pair_backend.3',
  'regcache_peer_alloc.3',
  'regcache_peer_make_card.3',
  'regcache_peer_map.3',
  'regcache_peer_open.3',
  'regcache_peer_read.3',
  'regcache_peer_try.3',
  'regcache_read_stats.3',
  'regcache_region_data.3',
  'regcache_rocm_monitor_open.3',
  'regcache_set_limits.3',
  'regcache_shm_backend.3',
  'regcache_suspend.3',
  'regcache_uring_backend.3',
  'regcache_verbs_backend.3',
  'regcache_version.3',
  'regcache_walk.3',
  'regcache_ze_monitor_open.3',
]

convert = find_program('man/convert')
foreach page : pages
  source = 'man' / page + '.md'
  section = page.split('.')[-1]
  folder = get_option('mandir') / 'man' + section
  man_pages += custom_target(input: source, output: page, capture: true,
    command: [convert, lowdown, meson.project_version(), '@INPUT@'],
    install: true, install_dir: folder, install_tag: 'man')

  # The second paragraph is "name, name - what they do".
  foreach name : import('fs').read(source).split('\n\n')[1].split(' - ')[0].split(',')
    link = name.strip() + '.' + section
    if link != page
      install_symlink(link, pointing_to: page, install_dir: folder, install_tag: 'man')
    endif
  endforeach
endforeach
