# The formats, and what a push and a pull share, are here. The folders hold:
#   push/        one push: capture, send, commit, evict, sweep
#   continuous/  when pushes happen, and who waits for them
#   fetch/       objects as files: evicted ones, and a whole remote in place
engine_sources += files(
  'crew.c',
  'envelope.c',
  'head.c',
  'head_file.c',
  'image.c',
  'pull.c',
  'remote.c',
  'stub.c',
  'ties.c',
  'whole_file.c',
)

subdir('push')
subdir('continuous')
subdir('fetch')
