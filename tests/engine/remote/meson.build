remote_site = static_library('remote_site', 'site.c', dependencies: test_support)

foreach name : ['continuous', 'evict', 'later_release', 'push', 'simulation', 'writer']
  test('remote_' + name, executable('remote_' + name + '_test', name + '_test.c',
    link_with: remote_site, dependencies: [test_support, alloc_faults]),
    suite: 'engine', timeout: 300)
endforeach
