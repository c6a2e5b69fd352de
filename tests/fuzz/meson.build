# Each fuzz_NAME.c defines LLVMFuzzerTestOneInput(), and has its seeds in corpus/NAME. Without
# libFuzzer it is a test that replays them.
fuzz_options = get_option('fuzz') ? { 'link_args': '-fsanitize=fuzzer' } : { 'sources': 'replay.c' }

foreach parser : ['block', 'config', 'event', 'expr', 'format', 'request']
  name = 'fuzz_' + parser
  fuzzer = executable(name, name + '.c', dependencies: dep_daemon, kwargs: fuzz_options)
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
