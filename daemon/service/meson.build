daemon_sources += files(
  'activation.c',
  'alert_log.c',
  'crash_guard.c',
  'fd_bundle.c',
  'fdstore.c',
  'log.c',
  'privileges.c',
  'service.c',
  'state_file.c',
  'store.c',
)
