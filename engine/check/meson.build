engine_sources += files(
  'accept.c',
  'check.c',
  'check_faults.c',
  'check_files.c',
  'check_spans.c',
  'check_values.c',
  'readmit.c',
  'repair.c',
  'rewrite.c',
  'scrub.c',
  'stubs.c',
  'verify.c',
)
