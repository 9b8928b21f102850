engine_sources += files(
  'pusher.c',
  'round.c',
)
