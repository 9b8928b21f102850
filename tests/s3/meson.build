s3_test_programs = [
  executable('objects_without_s3', 'objects.c', s3_stand_in,
    include_directories: s3_include,
    dependencies: base,
  ),
]

if have_s3
  test('s3_config',
    executable('config_test', 'config_test.c',
      include_directories: s3_private_include,
      dependencies: [test_support, s3],
    ),
    suite: 's3',
  )
  s3_test_programs += executable('objects', 'objects.c', dependencies: s3)
endif
