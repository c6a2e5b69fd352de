lowdown = find_program('lowdown', native: true, required: get_option('man'))

man_pages = [
  ['counterd.md', 'counterd', '8', 'keep performance counters open and serve them'],
  ['counterctl.md', 'counterctl', '1', 'read and control performance counters'],
  ['config.md', 'counterd.conf', '5', 'the sets of events that counterd counts'],
]

foreach page : lowdown.found() ? man_pages : []
  custom_target(
    page[1] + '.' + page[2],
    input: page[0],
    output: page[1] + '.' + page[2],
    command: [
      find_program('man.sh'), lowdown, '@INPUT@', page[1], page[2], page[3], meson.project_version(),
    ],
    depend_files: 'man.awk',
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man' + page[2],
  )
endforeach

install_data(
  '../cli/counterctl.bash',
  rename: 'counterctl',
  install_dir: get_option('datadir') / 'bash-completion' / 'completions',
)
