engine_sources += files(
  'audit.c',
  'gather.c',
  'log.c',
  'op.c',
  'pack.c',
  'record.c',
  'replay.c',
  'sync.c',
  'tail.c',
  'value_store.c',
  'witness.c',
  'write_back.c',
)
