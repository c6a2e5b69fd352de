core_sources += files(
  'cpu_map.c',
  'evgroup.c',
  'evlist.c',
  'evsel.c',
  'poller.c',
  'thread_map.c',
  'timer.c',
  'witness.c',
  'worker.c',
  'xyarray.c',
)
