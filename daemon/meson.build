daemon_sources = files(
  'checkpoint.c',
  'manager.c',
  'problem_log.c',
  'reloader.c',
  'set_diff.c',
  'set_swap.c',
  'set_table.c',
)
subdir('api')
subdir('history')
subdir('open')
subdir('prometheus')
subdir('service')

daemon_includes = include_directories('.')
daemon_dependencies = [dep_core, dep_http, dep_systemd]
dep_daemon = declare_dependency(
  include_directories: daemon_includes,
  dependencies: daemon_dependencies,
  link_with: static_library('daemon', daemon_sources, dependencies: daemon_dependencies),
)

counterd = executable(
  'counterd',
  'main.c',
  dependencies: dep_daemon,
  install: true,
  install_dir: get_option('sbindir'),
)
