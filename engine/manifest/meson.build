engine_sources += files(
  'catalog.c',
  'features.c',
  'item.c',
  'load.c',
  'loss.c',
  'manifest.c',
)
