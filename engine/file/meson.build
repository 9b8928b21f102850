engine_sources += files(
  'rate_limiter.c',
  'reserve.c',
  'space.c',
  'store_file.c',
  'writer.c',
)
