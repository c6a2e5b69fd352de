daemon_sources += files(
  'alert_feed.c',
  'alert_history_call.c',
  'alert_memory.c',
  'api.c',
  'channel.c',
  'control.c',
  'export_call.c',
  'feed.c',
  'history_call.c',
  'open.c',
  'paced_job.c',
  'query.c',
  'replay.c',
  'reply.c',
  'socket.c',
  'stream.c',
  'subscribe.c',
  'tick_backlog.c',
)

# The daemon serves io.counterd.varlink itself, each line as a C string.
daemon_sources += custom_target(
  'interface',
  input: 'io.counterd.varlink',
  output: 'io.counterd.varlink.h',
  command: [find_program('sed'), '-f', quote_sed, '@INPUT@'],
  capture: true,
)
