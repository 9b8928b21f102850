harness_include = include_directories('.')
harness = static_library('harness',
  files('data.c', 'main.c', 'measure.c', 'run.c', 'workloads.c'),
  dependencies: [base, threads],
  c_args: strict_warnings,
  build_by_default: false,
)

systems = {'lsmfs': engine}

if get_option('bench_peers')
  prefix = get_option('rocksdb_prefix')
  if prefix == ''
    rocksdb = dependency('rocksdb')
    rocksdb_version = rocksdb.version()
  else
    # Its own libstdc++ and codecs lie beside it, and are found when the program starts.
    rocksdb = declare_dependency(
      compile_args: ['-isystem', prefix / 'include'],
      link_args: [
        prefix / 'lib/librocksdb.so',
        '-Wl,-rpath,' + prefix / 'lib',
        '-Wl,--allow-shlib-undefined',
      ],
    )
    rocksdb_version = run_command('pkg-config', '--modversion',
      prefix / 'lib/pkgconfig/rocksdb.pc', check: true).stdout().strip()
  endif

  systems += {
    'rocksdb': declare_dependency(
      dependencies: rocksdb,
      compile_args: [
        '-DPEER_VERSION="@0@"'.format(rocksdb_version),
        '-DROCKSDB_9_OR_LATER=@0@'.format(rocksdb_version.version_compare('>= 9').to_int()),
      ],
    ),
    'leveldb': cc.find_library('leveldb', has_headers: 'leveldb/c.h'),
    'lmdb': dependency('lmdb'),
    'sqlite': dependency('sqlite3'),
  }
endif

engine_bench_programs = []
foreach name, library : systems
  engine_bench_programs += executable('bench-' + name,
    'drivers' / name + '.c',
    include_directories: harness_include,
    link_whole: harness,
    dependencies: [base, library, threads, cc.find_library('m')],
    c_args: strict_warnings,
    build_by_default: false,
  )
endforeach
alias_target('bench-engine', engine_bench_programs)
