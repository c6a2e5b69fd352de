project(
  'counterd',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 0.56',
  default_options: ['c_std=gnu17', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')

add_project_arguments(
  '-D_GNU_SOURCE',
  cc.get_supported_arguments(
    '-Wformat=2',
    '-Wmissing-prototypes',
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wundef',
    '-Wwrite-strings',
    '-Wno-format-truncation',
    '-Wno-missing-field-initializers',
    '-ffunction-sections',
    '-fdata-sections',
    '-fno-plt',
  ),
  language: 'c',
)
add_project_link_arguments('-Wl,--gc-sections', language: 'c')

dep_event = dependency('libevent_core', version: '>= 2.1.12')
dep_http = dependency('libevent_extra', version: '>= 2.1.12')
dep_jansson = dependency('jansson', version: '>= 2.13')
dep_systemd = dependency('libsystemd', version: '>= 246')
dep_sqlite = dependency('sqlite3', version: '>= 3.34')
dep_zstd = dependency('libzstd', version: '>= 1.4.8')
dep_threads = dependency('threads')
dep_math = cc.find_library('m')
dep_dl = cc.find_library('dl')
# For its base64.
dep_resolv = cc.find_library('resolv')
cc.has_header('uthash.h', required: true)

dep_pfm = cc.find_library('pfm', has_headers: 'perfmon/pfmlib.h', required: get_option('libpfm'))
dep_elf = dependency('libelf', required: get_option('libelf'))
dep_bpf = dependency('libbpf', version: '>= 1.0', required: get_option('bpf'))
dep_ncurses = dependency('ncursesw', required: get_option('ncurses'))
dep_cmocka = dependency('cmocka', required: get_option('tests'))
clang = find_program('clang', native: true, required: get_option('bpf'))
have_bpf = dep_bpf.found() and clang.found()

prefix = get_option('prefix')
config_dir = prefix / get_option('sysconfdir') / 'counterd'
preset_dir = prefix / get_option('datadir') / 'counterd' / 'presets'

build_config = configuration_data()
build_config.set_quoted('COUNTERD_VERSION', meson.project_version())
build_config.set_quoted('CONFIG_DIR', config_dir)
build_config.set_quoted('PRESET_DIR', preset_dir)
build_config.set_quoted('DEFAULT_SOCKET', '/run/counterd/io.counterd')
build_config.set10('HAVE_LIBPFM', dep_pfm.found())
build_config.set10('HAVE_LIBELF', dep_elf.found())
build_config.set10('HAVE_BPF', have_bpf)
build_config.set10('HAVE_NCURSES', dep_ncurses.found())
configure_file(output: 'build-config.h', configuration: build_config)

includes = include_directories('.', 'lib')
quote_sed = files('tools/quote.sed')

subdir('conf')
subdir('lib')
subdir('daemon')
subdir('cli')
subdir('systemd')
subdir('docs')
subdir('examples')
if dep_cmocka.found()
  subdir('tests')
endif
