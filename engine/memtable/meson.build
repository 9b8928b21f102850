engine_sources += files(
  'arena.c',
  'key_index.c',
  'memtable.c',
  'range_history.c',
)
