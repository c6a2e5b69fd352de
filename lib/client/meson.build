client_objects = static_library(
  'client',
  'connection.c',
  'rebuild.c',
  'reply.c',
  'sample.c',
  'subtotals.c',
  'summary.c',
  '../base/buffer.c',
  include_directories: includes,
  dependencies: dep_jansson,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)

libcounterd = shared_library(
  'counterd',
  objects: client_objects.extract_all_objects(recursive: false),
  dependencies: dep_jansson,
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'libcounterd.map',
  link_depends: 'libcounterd.map',
  version: '0.2.0',
  install: true,
)
install_headers('counterd.h')
import('pkgconfig').generate(
  name: 'libcounterd',
  description: 'Client of the counterd performance counter daemon',
  libraries: ['-L${libdir}', '-lcounterd'],
  install_dir: get_option('libdir') / 'pkgconfig',
)

# counterctl carries its own copy, so that it runs from any prefix without ldconfig.
dep_client = declare_dependency(link_with: client_objects, dependencies: dep_jansson)

# The library as other programs see it.
dep_libcounterd = declare_dependency(link_with: libcounterd, include_directories: '.')
