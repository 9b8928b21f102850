engine_sources += files(
  'aside.c',
  'check.c',
  'check_files.c',
  'check_values.c',
  'hints.c',
  'order.c',
  'rebuild.c',
  'remains.c',
  'repair.c',
  'rewrite.c',
  'stubs.c',
  'verify.c',
)
