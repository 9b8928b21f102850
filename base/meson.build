base_include = include_directories('include')

base_library = static_library('base',
  files(
    'buffer.c',
    'descriptors.c',
    'duration.c',
    'escape.c',
    'histogram.c',
    'name_set.c',
    'size.c',
    'thread.c',
  ),
  include_directories: base_include,
  c_args: strict_warnings,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)

base = declare_dependency(include_directories: base_include, link_with: base_library)
