engine_sources += files(
  'compare.c',
  'convert.c',
  'copy_keys.c',
  'copy_values.c',
  'pieces.c',
)
