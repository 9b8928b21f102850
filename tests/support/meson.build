test_support_library = static_library('test-support',
  files(
    'random.c',
  ),
  include_directories: test_include,
  dependencies: [cmocka, engine_internals],
)

test_support = declare_dependency(
  include_directories: test_include,
  link_with: test_support_library,
  dependencies: [cmocka, engine_internals],
)
