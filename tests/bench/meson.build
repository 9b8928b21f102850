if pytest_python.length() > 0
  test('engine_bench', pytest_python[0],
    args: ['-B', '-m', 'pytest', '-q', '-p', 'no:cacheprovider', files('test_engine_bench.py')],
    env: {'BENCH_PROGRAMS': meson.project_build_root() / 'bench/engine'},
    depends: engine_bench_programs[0],
    suite: 'bench',
    timeout: 300,
  )
endif
