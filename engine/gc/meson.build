engine_sources += files(
  'gc.c',
  'live.c',
)
