engine_sources += files(
  'collapse.c',
  'compaction.c',
  'flush.c',
  'loss_builder.c',
  'merge.c',
  'output.c',
  'pick.c',
  'plan.c',
  'prune.c',
  'salvage.c',
  'survey.c',
  'trim.c',
)
