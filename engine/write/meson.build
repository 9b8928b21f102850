engine_sources += files(
  'batch.c',
  'controller.c',
  'pipeline.c',
)
