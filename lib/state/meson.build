core_sources += files(
  'breakdowns.c',
  'decode.c',
  'journal.c',
  'journal_replay.c',
  'records.c',
  'version1.c',
  'version2.c',
  'watch_state.c',
)
