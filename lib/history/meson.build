core_sources += files(
  'block/envelope.c',
  'block/layout.c',
  'block/reader.c',
  'block/row_reader.c',
  'block/row_writer.c',
  'block/table_read.c',
  'block/table_write.c',
  'block/writer.c',
)
