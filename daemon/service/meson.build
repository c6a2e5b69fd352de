daemon_sources += files(
  'activation.c',
  'alert_log.c',
  'crash_guard.c',
  'handover.c',
  'log.c',
  'parcel.c',
  'privileges.c',
  'service.c',
  'state_file.c',
  'store.c',
)
