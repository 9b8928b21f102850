engine_sources += files(
  'live.c',
  'reclaim.c',
)
