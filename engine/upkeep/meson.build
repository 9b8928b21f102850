engine_sources += files(
  'drive.c',
  'jobs.c',
  'pace.c',
  'threads.c',
)
