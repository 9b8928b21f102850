cmocka = dependency('cmocka', required: false, disabler: true)
test_include = include_directories('.')

subdir('support')
subdir('base')
subdir('engine')
subdir('fs')
subdir('store')
subdir('mount')
