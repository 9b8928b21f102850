engine_sources += files(
  'conflict.c',
  'reads.c',
  'txn.c',
)
