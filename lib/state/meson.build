core_sources += files(
  'watch_state.c',
)
