if have_bpf
  # v2 keeps newer compilers from using atomic instructions that Linux 5.15 lacks on arm64.
  charge_object = custom_target(
    input: 'charge.bpf.c',
    output: 'charge.bpf.elf',
    depend_files: files('abi.h', 'counters.bpf.h', 'kernel.bpf.h', 'maps.bpf.h'),
    command: [
      clang, '-target', host_machine.endian() == 'little' ? 'bpfel' : 'bpfeb', '-mcpu=v2',
      '-std=gnu17', '-O2', '-g', '-fno-stack-protector', '-Wall',
      get_option('werror') ? '-Werror' : [],
      '-fdebug-compilation-dir=.',
      '-idirafter', dep_bpf.get_variable(pkgconfig: 'includedir'),
      '-c', '@INPUT@', '-o', '@OUTPUT@',
    ],
  )
  core_sources += custom_target(
    input: charge_object,
    output: 'charge-bytes.h',
    command: ['sh', '-c', 'od -An -v -tu1 "$0" | sed "s/[0-9][0-9]*/&,/g"', '@INPUT@'],
    capture: true,
  )
  core_sources += files(
    'accounts.c',
    'accounts_state.c',
    'assembler.c',
    'bpf_engine.c',
    'cgroups.c',
    'chore.c',
    'filter_compiler.c',
    'growth.c',
    'ledger.c',
    'ledger_rows.c',
    'ledger_words.c',
    'programs.c',
    'tasks.c',
    'tracepoint_program.c',
    'upkeep.c',
    'wiring.c',
  )
  core_dependencies += dep_bpf
endif
