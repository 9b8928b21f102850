engine_sources += files(
  'log.c',
  'op.c',
  'record.c',
  'replay.c',
)
