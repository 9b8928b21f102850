engine_sources += files(
  'catalog.c',
  'item.c',
  'load.c',
  'manifest.c',
)
