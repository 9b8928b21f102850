completion_dir = get_option('datadir') / 'bash-completion' / 'completions'

install_data('lsmfs.bash', install_dir: completion_dir, rename: 'lsmfs')
foreach name : ['lsmctl', 'lsmdump', 'lsmfsck']
  install_symlink(name, install_dir: completion_dir, pointing_to: 'lsmfs')
endforeach
