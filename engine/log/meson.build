engine_sources += files(
  'audit.c',
  'log.c',
  'op.c',
  'record.c',
  'replay.c',
  'sync.c',
  'tail.c',
  'write_back.c',
)
