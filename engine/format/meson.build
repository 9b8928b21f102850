engine_sources += files(
  'checksum.c',
  'cipher.c',
  'compress.c',
  'envelope.c',
  'header.c',
  'master_key.c',
  'seal.c',
  'unseal.c',
  'value_ref.c',
  'writer.c',
)
