daemon_sources += files(
  'backlog.c',
  'commit.c',
  'disk.c',
  'disk_health.c',
  'disk_thread.c',
  'inherited.c',
  'inventory.c',
  'maintenance.c',
  'recorder.c',
)
