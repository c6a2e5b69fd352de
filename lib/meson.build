core_sources = [shipped_presets]
core_dependencies = [
  dep_event,
  dep_jansson,
  dep_sqlite,
  dep_zstd,
  dep_threads,
  dep_math,
  dep_dl,
  dep_resolv,
  dep_pfm,
  dep_elf,
]

# A folder includes only those before it.
foreach folder : ['base', 'counter', 'event', 'config', 'state', 'target', 'engine', 'set', 'series', 'varlink', 'history']
  subdir(folder)
endforeach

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

subdir('client')
