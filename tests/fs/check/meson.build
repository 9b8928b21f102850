check_scene = static_library('check-scene', 'scene.c', dependencies: [fs_internals, test_support])

foreach name : ['check', 'check_damage', 'snapshots']
  test('fs_' + name,
    executable('fs_' + name + '_test', name + '_test.c',
      link_with: check_scene,
      dependencies: [alloc_faults, fs_internals, test_support]),
    suite: 'fs', timeout: 300)
endforeach
