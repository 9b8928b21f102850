engine_sources += files(
  'capture.c',
  'evict.c',
  'push.c',
  'session.c',
  'sweep.c',
  'vouch.c',
)
