engine_sources += files(
  'fragments.c',
  'fragments_build.c',
)
