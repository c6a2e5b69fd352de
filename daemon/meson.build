daemon_sources = []
foreach source : run_command(glob, '*.c api/*.c service/*.c', check: true).stdout().split()
  if source != 'main.c'
    daemon_sources += files(source)
  endif
endforeach
if fs.exists('api/meson.build')
  subdir('api')
endif

daemon_includes = include_directories('.')
daemon_dependencies = [dep_core, dep_http, dep_systemd]
dep_daemon = declare_dependency(
  include_directories: daemon_includes,
  dependencies: daemon_dependencies,
  link_with: static_library('daemon', daemon_sources, dependencies: daemon_dependencies),
)

if fs.exists('main.c')
counterd = executable(
  'counterd',
  'main.c',
  dependencies: dep_daemon,
  install: true,
  install_dir: get_option('sbindir'),
)
endif
