engine_sources += files(
  'damage.c',
  'get.c',
  'iter.c',
  'merger.c',
  'resolver.c',
  'run_cursor.c',
  'value.c',
)
