executable(
  'filler',
  'main.c', 'source.c',
  include_directories: test_includes,
  link_with: test_support,
  dependencies: [dep_daemon, dep_cmocka],
)
