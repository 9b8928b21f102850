engine_sources += files(
  'drive.c',
  'jobs.c',
  'pace.c',
  'setback.c',
  'threads.c',
)
