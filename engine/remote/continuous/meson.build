engine_sources += files(
  'pace.c',
  'pusher.c',
  'round.c',
  'wait.c',
)
