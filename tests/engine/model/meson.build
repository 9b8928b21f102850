# The reference alone, which other tests of the engine share.
engine_model = declare_dependency(
  link_with: static_library('engine-model', 'model.c', dependencies: test_support),
  dependencies: test_support,
)

model_run_sources = files(
  'checkpoints.c',
  'diffs.c',
  'lifecycle.c',
  'reads.c',
  'snapshots.c',
  'transactions.c',
  'walks.c',
  'writes.c',
)
