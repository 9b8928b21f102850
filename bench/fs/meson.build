alias_target('bench-fs',
  executable('nullfs', 'nullfs.c',
    dependencies: session, c_args: strict_warnings, build_by_default: false),
  executable('direct-files', 'direct_files.c',
    dependencies: [base, fs], c_args: strict_warnings, build_by_default: false),
  executable('small-files', 'small_files.c',
    dependencies: base, c_args: strict_warnings, build_by_default: false),
)
