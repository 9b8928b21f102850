test('store', executable('store_test', 'store_test.c', dependencies: [test_support, host]),
  suite: 'fs', timeout: 300)
