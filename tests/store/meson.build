test('store',
  executable('store_test', 'store_test.c', dependencies: [test_support, host],
    link_args: '-Wl,--wrap=usleep'),
  suite: 'fs', timeout: 300)
