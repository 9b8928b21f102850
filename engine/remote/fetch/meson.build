engine_sources += files(
  'bucket.c',
  'evicted.c',
  'line.c',
  'object_file.c',
  'range_cache.c',
  'tier.c',
  'tier_storage.c',
)
