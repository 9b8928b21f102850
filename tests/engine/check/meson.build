check_fixture = static_library('check_fixture', 'fixture.c', 'findings.c', 'pieces.c',
  dependencies: test_support)

foreach name : ['bad_manifest', 'damage', 'later_release', 'rebuild', 'repair_faults', 'rot', 'scrub',
    'stale', 'loss', 'loss_end', 'loss_history', 'witness', 'keyless', 'tamper', 'chain', 'misnamed',
    'meddling']
  program = executable(name + '_test', name + '_test.c', link_with: check_fixture,
    dependencies: [test_support, alloc_faults])
  test(name, program, suite: 'engine', timeout: 300)
  if name in ['damage', 'rebuild', 'rot', 'scrub', 'loss', 'loss_end', 'loss_history', 'witness',
      'misnamed', 'meddling']
    test(name + '_encrypted', program, env: ['LSM_ENCRYPT=1', 'LSMFS_FLIPS=200'], suite: 'engine',
      timeout: 300)
  endif
endforeach
