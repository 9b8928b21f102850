engine_sources += files(
  'checksum.c',
  'compress.c',
  'envelope.c',
  'header.c',
  'seal.c',
  'unseal.c',
  'value_ref.c',
  'writer.c',
)
