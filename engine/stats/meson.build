engine_sources += files(
  'amplification.c',
  'histogram.c',
)
