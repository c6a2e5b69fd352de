core_sources += files(
  'array.c',
  'buffer.c',
  'duration.c',
  'error.c',
  'fdbag.c',
  'file.c',
  'number.c',
  'snapshot.c',
  'suggest.c',
  'text.c',
)
