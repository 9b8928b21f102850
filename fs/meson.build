fs_public_include = include_directories('include')
fs_private_include = include_directories('.', 'include')

fs_sources = files(
  'attr/acl.c',
  'attr/atime.c',
  'attr/rights.c',
  'attr/setattr.c',
  'attr/xattr.c',
  'check/check.c',
  'check/checker.c',
  'check/edit.c',
  'check/engine.c',
  'check/extents.c',
  'check/flaw.c',
  'check/lost.c',
  'check/member.c',
  'check/names.c',
  'check/totals.c',
  'check/tree.c',
  'check/walk.c',
  'core/context.c',
  'core/holds.c',
  'core/nodes.c',
  'core/numbers.c',
  'core/open.c',
  'core/orphan.c',
  'core/reading.c',
  'core/txn.c',
  'core/view.c',
  'core/workspace.c',
  'data/extent_edit.c',
  'data/extent_scan.c',
  'data/read.c',
  'data/write.c',
  'format/bucket.c',
  'format/inode.c',
  'format/keys.c',
  'format/totals.c',
  'format/trees.c',
  'inspect/describe.c',
  'inspect/destination.c',
  'inspect/extract.c',
  'inspect/extract_data.c',
  'inspect/resolve.c',
  'names/create.c',
  'names/directory.c',
  'names/link.c',
  'names/lookup.c',
  'names/rename.c',
  'snapshot/directory.c',
  'snapshot/table.c',
)

fs_library = static_library('fs',
  fs_sources,
  include_directories: fs_private_include,
  dependencies: [base, engine, sodium, threads, xxhash],
  c_args: strict_warnings,
)

fs = declare_dependency(
  include_directories: fs_public_include,
  link_with: fs_library,
  dependencies: engine,
)

# For tests only.
fs_internals = declare_dependency(include_directories: fs_private_include, dependencies: fs)
