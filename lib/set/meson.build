core_sources += files(
  'alerts.c',
  'histogram.c',
  'history.c',
  'history_record.c',
  'history_record_read.c',
  'history_record_write.c',
  'history_ring.c',
  'layout.c',
  'merge.c',
  'sample.c',
  'sample_json.c',
  'set.c',
)
