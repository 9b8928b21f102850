foreach name : ['attr', 'branch', 'clone', 'codec', 'copy_queue', 'data', 'dedupe', 'diff', 'handover', 'names', 'read_ahead', 'remote',
  'merge', 'restore', 'retention', 'rewrite', 'snapshot', 'stress', 'txn', 'usage']
  test('fs_' + name,
    executable('fs_' + name + '_test', name + '_test.c', dependencies: [fs_internals, test_support]),
    suite: 'fs', timeout: 300)
endforeach

test('fs_extract', executable('fs_extract_test', 'extract_test.c',
  dependencies: [fs_internals, test_support, alloc_faults]), suite: 'fs', timeout: 300)
