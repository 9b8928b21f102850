jansson = dependency('jansson')
tools_include = include_directories('.')

tools_common_library = static_library('tools-common',
  files(
    'common/json.c',
    'common/progress.c',
  ),
  dependencies: [base, jansson],
  c_args: strict_warnings,
)

tools_common = declare_dependency(
  include_directories: tools_include,
  link_with: tools_common_library,
  dependencies: [base, jansson],
)
