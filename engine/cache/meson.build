engine_sources += files(
  'cache.c',
)
