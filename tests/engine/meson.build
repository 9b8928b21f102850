foreach name : [
  'abi',
  'assistant',
  'bulk_read',
  'cache',
  'checkpoint',
  'cipher',
  'config',
  'convert',
  'events',
  'format',
  'api',
  'fragments',
  'frames',
  'full_disk',
  'growth',
  'history',
  'hold',
  'log_tail',
  'memory_storage',
  'memtable',
  'pacing',
  'padding',
  'parity',
  'parity_crash',
  'parity_upkeep',
  'reserve',
  'run_search',
  'seal',
  'share',
  'slots',
  'slots_copy',
  'slots_damage',
  'space',
  'stats',
  'storage',
  'store_file',
  'table',
  'table_damage',
  'txn',
  'trim',
  'upkeep',
]
  program = executable(name + '_test', name + '_test.c', dependencies: [test_support, alloc_faults])
  test(name, program, suite: 'engine', timeout: 300)
  if name == 'bulk_read'
    test(name + '_encrypted', program, env: ['LSM_ENCRYPT=1'], suite: 'engine', timeout: 300)
  endif
endforeach

subdir('check')
subdir('model')
subdir('policy')
subdir('remote')

test('model', executable('model_test', 'model_test.c', model_run_sources,
  dependencies: engine_model), suite: 'engine', timeout: 300)

test('crash', executable('crash_test', 'crash_test.c', dependencies: engine_model),
  suite: 'engine', timeout: 300)

test('library', find_program('library_test.sh'),
  args: [meson.project_source_root(), liblsm_shared, liblsm_static, example_shared, example_static],
  suite: 'engine')

# include-0.1 has the headers as they were released, and never changes.
test('client_0_1', executable('client_0_1_test', 'client_0_1_test.c', '../support/tmpdir.c',
  include_directories: [include_directories('include-0.1'), test_include],
  link_with: liblsm_shared,
  dependencies: [base, cmocka]), suite: 'engine')
