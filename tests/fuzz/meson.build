# Each fuzz_NAME.c defines LLVMFuzzerTestOneInput(), and has its seeds in corpus/NAME. Without
# libFuzzer it is a test that replays them.
fuzz_options = get_option('fuzz') ? { 'link_args': '-fsanitize=fuzzer' } : { 'sources': 'replay.c' }

foreach source : run_command(glob, 'fuzz_*.c', check: true).stdout().split()
  name = fs.stem(source)
  fuzzer = executable(name, source, dependencies: dep_daemon, kwargs: fuzz_options)
  if not get_option('fuzz')
    test(
      name,
      fuzzer,
      args: meson.current_source_dir() / 'corpus' / name.substring(5),
      workdir: meson.project_source_root(),
      timeout: 300,
    )
  endif
endforeach
