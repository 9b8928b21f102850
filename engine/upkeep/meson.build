engine_sources += files(
  'drive.c',
  'jobs.c',
  'threads.c',
)
