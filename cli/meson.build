if fs.exists('main.c')
counterctl = executable(
  'counterctl',
  run_command(glob, '*.c */*.c', check: true).stdout().split(),
  dependencies: [dep_core, dep_client, dep_ncurses],
  install: true,
)
endif
