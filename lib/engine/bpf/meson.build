if have_bpf
  # v2 keeps newer compilers from using atomic instructions that Linux 5.15 lacks on arm64.
  bpf_objects = {
    'foreign': ['kernel/foreign.bpf.c', '0', 'v2'],
    'hooks-0': ['kernel/hooks.bpf.c', '0', 'v2'],
    'hooks-1': ['kernel/hooks.bpf.c', '1', 'v2'],
    'measure-tracepoint': ['measure/kernel/tracepoint.bpf.c', '0', 'v3'],
    'measure-wait': ['measure/kernel/wait.bpf.c', '0', 'v3'],
  }
  foreach name, how : bpf_objects
    bpf_object = custom_target(
      name + '.bpf.elf',
      input: how[0],
      output: name + '.bpf.elf',
      depfile: name + '.d',
      command: [
        clang, '-target', host_machine.endian() == 'little' ? 'bpfel' : 'bpfeb',
        '-mcpu=' + how[2], '-std=gnu17', '-O2', '-g', '-fno-stack-protector', '-Wall',
        get_option('werror') ? '-Werror' : [],
        '-DCAN_DISABLE_PREEMPTION=' + how[1],
        '-fdebug-compilation-dir=.',
        '-idirafter', dep_bpf.get_variable(pkgconfig: 'includedir'),
        '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
      ],
    )
    core_sources += custom_target(
      name + '.h',
      input: bpf_object,
      output: name + '.h',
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
    'container_choices.c',
    'core.c',
    'counter_pool.c',
    'event_feeder.c',
    'filter_compiler.c',
    'foreign_program.c',
    'growth.c',
    'listing.c',
    'membership.c',
    'name_prefixes.c',
    'program_feeder.c',
    'programs.c',
    'row_binding.c',
    'shared_counter.c',
    'skipped_runs.c',
    'table_job.c',
    'takeover.c',
  'touched_slots.c',
    'tracepoint_program.c',
    'upkeep.c',
    'v1_maps.c',
    'view.c',
    'view_flush.c',
    'words.c',
  )
  subdir('measure')
  core_dependencies += dep_bpf
endif
