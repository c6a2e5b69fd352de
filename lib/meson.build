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

# Relocating the sanitizers' tables and libraries takes a third of a short program's time.
sanitizer_link_args = []
if get_option('b_sanitize') == 'address,undefined' and cc.get_id() == 'gcc'
  sanitizer_link_args = ['-static-libasan', '-static-libubsan', '-no-pie']
endif

dep_core = declare_dependency(
  link_args: sanitizer_link_args,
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
