engine_sources += files(
  'checksum.c',
  'compress.c',
  'header.c',
  'value_ref.c',
  'writer.c',
)
