fs_public_include = include_directories('include')
fs_private_include = include_directories('.', 'include')

fs_sources = files(
  'format/bucket.c',
  'format/inode.c',
  'format/keys.c',
  'format/totals.c',
  'format/trees.c',
)

fs_library = static_library('fs',
  fs_sources,
  include_directories: fs_private_include,
  dependencies: [base, engine, sodium, threads],
  c_args: strict_warnings,
)

fs = declare_dependency(
  include_directories: fs_public_include,
  link_with: fs_library,
  dependencies: engine,
)

# For tests only.
fs_internals = declare_dependency(include_directories: fs_private_include, dependencies: fs)
