engine_sources += files(
  'log.c',
  'op.c',
  'record.c',
  'replay.c',
  'sync.c',
  'tail.c',
  'write_back.c',
)
