daemon_sources += files(
  'exposition.c',
  'page_rows.c',
  'page_status.c',
  'peak.c',
  'prometheus.c',
  'scrape_server.c',
  'series.c',
  'series_breakdown.c',
)
