core_sources += files(
  'cpu_map.c',
  'evgroup.c',
  'evlist.c',
  'evsel.c',
  'pacer.c',
  'poller.c',
  'thread_map.c',
  'timer.c',
  'worker.c',
  'xyarray.c',
)
