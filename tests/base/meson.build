foreach name : [
  'bytes',
  'duration',
  'escape',
  'give_back',
  'histogram',
  'lock',
  'size',
]
  test(name, executable(name + '_test', name + '_test.c', dependencies: test_support),
    suite: 'base', timeout: 300)
endforeach
