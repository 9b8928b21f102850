engine_sources += files(
  'amplification.c',
  'aside.c',
  'hints.c',
  'listing.c',
  'open.c',
  'operations.c',
  'order.c',
  'rebuild.c',
  'recover.c',
  'report.c',
  'resume.c',
  'stale.c',
)
