# systemd looks in lib, never libdir, under both /usr and /usr/local.
unit_dir = prefix / 'lib' / 'systemd' / 'system'

configure_file(
  input: 'counterd.service.in',
  output: 'counterd.service',
  configuration: {
    'bindir': prefix / get_option('bindir'),
    'sbindir': prefix / get_option('sbindir'),
  },
  install_dir: unit_dir,
)
install_data('counterd.socket', install_dir: unit_dir)
install_data('counterd.sysusers', rename: 'counterd.conf', install_dir: prefix / 'lib' / 'sysusers.d')
install_data('strict.conf', install_dir: get_option('datadir') / 'counterd')
