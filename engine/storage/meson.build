engine_sources += files(
  'memory.c',
  'memory_control.c',
  'memory_directory.c',
  'memory_inode.c',
  'memory_pages.c',
  'posix.c',
  'posix_batch.c',
  'posix_file.c',
  'posix_lock.c',
  'uring.c',
)
