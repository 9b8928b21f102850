foreach name : [
  'fragments',
  'memtable',
]
  test(name, executable(name + '_test', name + '_test.c', dependencies: test_support),
    suite: 'engine', timeout: 300)
endforeach
