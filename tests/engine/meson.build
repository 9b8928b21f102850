foreach name : [
  'format',
  'fragments',
  'memory_storage',
  'memtable',
  'space',
  'storage',
  'store_file',
]
  test(name, executable(name + '_test', name + '_test.c', dependencies: [test_support, alloc_faults]),
    suite: 'engine', timeout: 300)
endforeach

subdir('model')
