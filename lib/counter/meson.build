core_sources += files(
  'cpu_map.c',
  'evgroup.c',
  'evlist.c',
  'evsel.c',
  'poller.c',
  'thread_map.c',
  'timer.c',
  'worker.c',
  'xyarray.c',
)
