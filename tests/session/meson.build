test('solo', executable('solo_test', 'solo_test.c', dependencies: [test_support, session]),
  suite: 'fs', timeout: 60)
test('pool', executable('pool_test', 'pool_test.c', dependencies: [test_support, session]),
  suite: 'fs', timeout: 60)
