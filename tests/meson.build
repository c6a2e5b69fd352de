test_includes = include_directories('unit')
test_support = static_library(
  'support',
  run_command(glob, 'unit/support/*.c', check: true).stdout().split(),
  include_directories: test_includes,
  dependencies: [dep_daemon, dep_cmocka],
)

foreach source : run_command(glob, 'unit/test_*.c', check: true).stdout().split()
  name = fs.stem(source)
  test(
    name,
    executable(
      name,
      source,
      include_directories: test_includes,
      link_with: test_support,
      dependencies: [dep_daemon, dep_client, dep_cmocka],
    ),
    workdir: meson.project_source_root(),
    timeout: 300,
  )
endforeach

foreach folder : ['workload', 'bench', 'fuzz', 'faults']
  if fs.exists(folder / 'meson.build')
    subdir(folder)
  endif
endforeach
