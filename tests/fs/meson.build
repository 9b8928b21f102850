subdir('unit')
subdir('check')
