engine_sources += files(
  'open.c',
)
