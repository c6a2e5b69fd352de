daemon_sources += files(
  'alert_feed.c',
  'api.c',
  'channel.c',
  'control.c',
  'methods.c',
  'prometheus.c',
  'prometheus_http.c',
  'prometheus_peak.c',
  'prometheus_rows.c',
  'prometheus_series.c',
  'prometheus_status.c',
  'prometheus_text.c',
  'query.c',
  'replay.c',
  'socket.c',
  'stream.c',
  'subscribe.c',
)

# The daemon serves io.counterd.varlink itself, each line as a C string.
daemon_sources += custom_target(
  input: 'io.counterd.varlink',
  output: 'io.counterd.varlink.h',
  command: [find_program('sed'), '-f', files('quote.sed'), '@INPUT@'],
  capture: true,
)
