engine_sources += files(
  'live.c',
  'mark.c',
  'members.c',
  'rewrite.c',
  'victims.c',
)
