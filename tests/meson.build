unit_tests = [
  'alert_history',
  'alerts',
  'allocation_failures',
  'arena',
  'base',
  'block',
  'block_format',
  'breakdown',
  'breakdown_history',
  'breakdown_merge',
  'breakdown_series',
  'cgroup_split',
  'cgroup_stats',
  'cgroup_watch',
  'changed_only',
  'changed_rows',
  'channel',
  'client',
  'config',
  'config_mistakes',
  'event',
  'event_filter',
  'event_measure',
  'evlist',
  'expr',
  'fd_bundle',
  'fdstore',
  'fork_race',
  'container_path',
  'glob',
  'histogram',
  'history',
  'history_queue',
  'history_restore',
  'journal',
  'key_names',
  'log',
  'loop',
  'merge',
  'open_quota',
  'metric_window',
  'pacer',
  'process_watch',
  'prometheus',
  'rotation',
  'row_title',
  'rows',
  'sample_json',
  'scraper_table',
  'series_life',
  'state_file',
  'state_format',
  'store',
  'store_damage',
  'store_file',
  'store_room',
  'store_wide',
  'summary',
  'tally',
  'thread_watch',
  'tick_backlog',
  'topology',
  'varlink',
  'varlink_certification',
  'varlink_quota',
  'window',
]
if have_bpf
  unit_tests += ['bpf_abi', 'bpf_core', 'bpf_table', 'filter_compiler', 'membership', 'tracepoint_program']
endif

# These watch the machine's tasks, cgroups or tracepoints, so they run alone.
kernel_tests = [
  'bpf_core', 'bpf_table', 'cgroup_watch', 'filter_compiler', 'fork_race', 'membership',
  'process_watch', 'thread_watch', 'tracepoint_program',
]

test_includes = include_directories('unit')
test_support = static_library(
  'support',
  'unit/support/blocks.c',
  'unit/support/configs.c',
  'unit/support/history_bench.c',
  'unit/support/puppet.c',
  'unit/support/recorder.c',
  'unit/support/samples.c',
  'unit/support/series.c',
  'unit/support/store_bench.c',
  'unit/support/story.c',
  'unit/support/task_watch.c',
  'unit/support/varlink.c',
  have_bpf ? ['unit/support/tracepoints.c'] : [],
  include_directories: test_includes,
  dependencies: [dep_daemon, dep_cmocka],
)

foreach name : unit_tests
  test(
    name,
    executable(
      'test_' + name,
      'unit/test_@0@.c'.format(name),
      include_directories: test_includes,
      link_with: test_support,
      dependencies: [dep_daemon, dep_client, dep_cmocka],
    ),
    workdir: meson.project_source_root(),
    suite: name in kernel_tests ? ['kernel'] : [],
    is_parallel: name not in kernel_tests,
    timeout: 300,
  )
endforeach

cli_unit_tests = {
  'variation': files('../cli/diff/variation.c'),
  'when': files('../cli/typed_time.c', '../cli/when.c', '../cli/zone.c'),
}
foreach name, sources : cli_unit_tests
  test(
    name,
    executable(
      'test_' + name,
      ['unit/test_@0@.c'.format(name), sources],
      include_directories: [test_includes, include_directories('../cli')],
      link_with: test_support,
      dependencies: [dep_daemon, dep_client, dep_cmocka],
    ),
  )
endforeach

# Their model takes the place of the store.
foreach name : ['history_export', 'history_query']
  test(
    name,
    executable(
      'test_' + name,
      ['unit/test_' + name + '.c', 'unit/support/model_store.c'],
      include_directories: test_includes,
      link_with: test_support,
      dependencies: [dep_daemon, dep_cmocka],
    ),
    timeout: 300,
  )
endforeach

foreach folder : ['audit', 'bench', 'double', 'faults', 'filler', 'fuzz', 'workload']
  subdir(folder)
endforeach
