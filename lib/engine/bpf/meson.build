if have_bpf
  foreach variant : ['0', '1']
    # v2 keeps newer compilers from using atomic instructions that Linux 5.15 lacks on arm64.
    hooks_object = custom_target(
      input: 'kernel/hooks.bpf.c',
      output: 'hooks-@0@.bpf.elf'.format(variant),
      depfile: 'hooks-@0@.d'.format(variant),
      command: [
        clang, '-target', host_machine.endian() == 'little' ? 'bpfel' : 'bpfeb', '-mcpu=v2',
        '-std=gnu17', '-O2', '-g', '-fno-stack-protector', '-Wall',
        get_option('werror') ? '-Werror' : [],
        '-DCAN_DISABLE_PREEMPTION=' + variant,
        '-fdebug-compilation-dir=.',
        '-idirafter', dep_bpf.get_variable(pkgconfig: 'includedir'),
        '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
      ],
    )
    core_sources += custom_target(
      input: hooks_object,
      output: 'hooks-@0@.h'.format(variant),
      command: ['sh', '-c', 'od -An -v -tu1 "$0" | sed "s/[0-9][0-9]*/&,/g"', '@INPUT@'],
      capture: true,
    )
  endforeach
  core_sources += files(
    'accounts.c',
    'assembler.c',
    'binding_table.c',
    'bpf_table.c',
    'column_map.c',
    'core.c',
    'counter_pool.c',
    'event_feeder.c',
    'filter_compiler.c',
    'growth.c',
    'listing.c',
    'membership.c',
    'name_prefixes.c',
    'program_feeder.c',
    'programs.c',
    'row_binding.c',
    'shared_counter.c',
    'table_job.c',
    'takeover.c',
    'tracepoint_program.c',
    'v1_maps.c',
    'view.c',
    'words.c',
  )
  core_dependencies += dep_bpf
endif
