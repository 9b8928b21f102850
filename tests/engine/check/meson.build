check_fixture = static_library('check_fixture', 'fixture.c', 'findings.c', dependencies: test_support)

foreach name : ['bad_manifest', 'damage', 'later_release', 'rebuild', 'repair_faults', 'rot', 'scrub',
    'stale', 'loss', 'witness']
  test(name, executable(name + '_test', name + '_test.c', link_with: check_fixture,
    dependencies: [test_support, alloc_faults]), suite: 'engine', timeout: 300)
endforeach
