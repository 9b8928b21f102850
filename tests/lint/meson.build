if pytest_python.length() > 0
  test('layers', pytest_python[0],
    args: ['-B', '-m', 'pytest', '-q', '-p', 'no:cacheprovider', files('test_layers.py')],
    suite: 'lint',
    timeout: 60,
  )
endif
