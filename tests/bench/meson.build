foreach name : ['drain', 'floor', 'pingpong', 'spawn']
  executable(name, name + '.c', override_options: ['b_sanitize=none'])
endforeach

executable(
  'stretch',
  'stretch.c',
  include_directories: test_includes,
  link_with: test_support,
  dependencies: [dep_daemon, dep_cmocka],
)
