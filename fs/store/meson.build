fs_store_include = [include_directories('../include'), engine_public_include]

fs_store_library = static_library('fs-store',
  files('control.c', 'mounts.c', 'path.c', 'wait.c'),
  include_directories: fs_store_include,
  dependencies: [base, xxhash],
  c_args: strict_warnings,
)

fs_store = declare_dependency(
  include_directories: fs_store_include,
  link_with: fs_store_library,
  dependencies: base,
)
