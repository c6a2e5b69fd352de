core_sources += files(
  'call.c',
  'connection.c',
  'dispatch.c',
  'listener.c',
  'message.c',
  'outbox.c',
  'request.c',
  'scheduler.c',
  'server.c',
  'user.c',
)
