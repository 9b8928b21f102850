engine_sources += files(
  'batch.c',
  'controller.c',
  'frames.c',
  'pipeline.c',
)
