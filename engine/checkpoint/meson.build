engine_sources += files(
  'checkpoint.c',
  'destination.c',
  'rewind.c',
  'rollback.c',
)
