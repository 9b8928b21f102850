# Under a home directory, systemd looks for a user's units in share/ and not in lib/.
unit_dirs = {
  'system': 'lib/systemd/system',
  'user': (get_option('prefix') in ['/usr', '/usr/local'] ? 'lib' : get_option('datadir')) / 'systemd/user',
}

foreach manager, directory : unit_dirs
  install_data(
    configure_file(input: manager + '.service.in', output: manager + '.service',
      configuration: {'bindir': program_dir}),
    rename: 'lsmfs@.service',
    install_dir: directory,
  )
endforeach
