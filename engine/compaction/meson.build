engine_sources += files(
  'collapse.c',
  'compaction.c',
  'flush.c',
  'merge.c',
  'output.c',
  'pick.c',
  'plan.c',
  'prune.c',
  'survey.c',
  'trim.c',
)
