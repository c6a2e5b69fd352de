core_sources += files(
  'cell_rows.c',
  'cell_table.c',
  'ended_owners.c',
  'feeds.c',
  'filter.c',
  'hooks.c',
  'job.c',
  'measurement.c',
  'operand.c',
  'pool.c',
  'recipe.c',
  'sources.c',
)
