engine_sources += files(
  'gather.c',
  'pack.c',
  'value_store.c',
)
