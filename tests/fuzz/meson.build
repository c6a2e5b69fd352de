# Each fuzz_NAME.c defines LLVMFuzzerTestOneInput(), and has its seeds in corpus/NAME. Without
# libFuzzer it is a test that replays them.
fuzz_support = static_library(
  'fuzz_support',
  'fuzz.c',
  get_option('fuzz') ? [] : ['replay.c'],
  dependencies: dep_daemon,
)
fuzz_link_args = get_option('fuzz') ? ['-fsanitize=fuzzer'] : []

fuzzers = {
  'block': {},
  'config': {},
  'container': { 'link_args': ['-Wl,--wrap=safe_folder_open,--wrap=safe_file_open'] },
  'elf': {},
  'event': {},
  'expr': {},
  'format': {},
  'open': {},
  'record': {},
  'reply': { 'dependencies': [dep_client] },
  'request': {},
  'state': {},
  'stats': {},
  'store': {},
  'table': {},
  'time': {
    'sources': files('../../cli/typed_time.c', '../../cli/when.c', '../../cli/zone.c'),
    'includes': include_directories('../../cli'),
  },
}

foreach parser, extra : fuzzers
  name = 'fuzz_' + parser
  fuzzer = executable(
    name,
    name + '.c',
    extra.get('sources', []),
    include_directories: extra.get('includes', []),
    link_with: fuzz_support,
    link_args: fuzz_link_args + extra.get('link_args', []),
    dependencies: [dep_daemon] + extra.get('dependencies', []),
  )
  if not get_option('fuzz')
    test(
      name,
      fuzzer,
      args: meson.current_source_dir() / 'corpus' / parser,
      workdir: meson.project_source_root(),
      timeout: 300,
    )
  endif
endforeach
