engine_sources += files(
  'jobs.c',
  'run_until.c',
  'scheduler.c',
  'setback.c',
  'timer.c',
)
