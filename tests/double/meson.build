# Both programs, with a double in place of the kernel's hardware PMUs.
foreach name, program : {'counterd': counterd, 'counterctl': counterctl}
  executable(
    name,
    'admission.c',
    'calls.c',
    'rules.c',
    objects: program.extract_all_objects(recursive: false),
    dependencies: name == 'counterd' ? dep_daemon : [dep_core, dep_client, dep_ncurses],
    link_args: ['-Wl,--wrap=syscall', '-Wl,--wrap=read', '-Wl,--wrap=__read_chk'],
  )
endforeach
