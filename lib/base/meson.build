core_sources += files(
  'arena.c',
  'array.c',
  'buffer.c',
  'directory.c',
  'duration.c',
  'error.c',
  'fdbag.c',
  'file.c',
  'number.c',
  'snapshot.c',
  'suggest.c',
  'text.c',
)
