engine_sources += files(
  'posix.c',
  'posix_file.c',
  'uring.c',
)
