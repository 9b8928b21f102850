test('store', executable('store_test', 'store_test.c', dependencies: [test_support, fs_store]),
  suite: 'fs', timeout: 300)
