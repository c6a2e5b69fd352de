# A folder includes only those listed before it.
core_sources = files(run_command(glob, 'base/*.c counter/*.c event/*.c config/*.c target/*.c engine/*.c set/*.c varlink/*.c', check: true).stdout().split())
core_dependencies = [dep_event, dep_jansson, dep_threads, dep_math, dep_pfm, dep_elf]

if fs.exists('engine/bpf/meson.build')
  subdir('engine/bpf')
endif

dep_core = declare_dependency(
  include_directories: includes,
  dependencies: core_dependencies,
  link_with: static_library(
    'core',
    core_sources,
    include_directories: includes,
    dependencies: core_dependencies,
  ),
)

dep_client = []
if fs.exists('client/meson.build')
  subdir('client')
endif
