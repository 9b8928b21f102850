# Apart, because the engine's and the file system's private headers share folder names.
fuzz_libraries = [
  static_library('fuzz-engine',
    files('common.c', 'engine_targets.c', 'protection.c', 'remote_targets.c', 'reseal.c',
      'slots_target.c', 'stores.c'),
    dependencies: [test_support, fs],
  ),
  static_library('fuzz-fs', 'fs_targets.c', dependencies: [test_support, fs_internals]),
]

fuzz_targets = declare_dependency(
  link_with: fuzz_libraries,
  link_args: '-Wl,--wrap=cipher_encrypt,--wrap=cipher_decrypt,--wrap=cipher_mac_prefixed',
  dependencies: [test_support, fs],
)

test('fuzz', executable('fuzz_test', 'fuzz_test.c', dependencies: fuzz_targets),
  suite: 'fuzz', timeout: 300)

# It links only with clang, in the folder that `./dev fuzz` sets up.
executable('fuzzer', 'libfuzzer.c',
  dependencies: fuzz_targets,
  link_args: '-fsanitize=fuzzer',
  build_by_default: false,
)
