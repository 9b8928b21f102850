engine_sources += files(
  'capture.c',
  'evict.c',
  'lineage.c',
  'once.c',
  'probe.c',
  'push.c',
  'session.c',
  'sweep.c',
  'vouch.c',
)
