install_man('lsmfs.1')
install_man('lsmctl.1')
install_man('liblsm.3')
install_man('lsmfs-format.5')
install_man('mount.fuse.lsmfs.8')
install_man('lsmfsck.1')
install_man('lsmdump.1')

foreach name, page : {
  'umount.fuse.lsmfs.8': 'mount.fuse.lsmfs.8',
  'fsck.fuse.lsmfs.8': '../man1/lsmfsck.1',
}
  install_symlink(name, install_dir: get_option('mandir') / 'man8', pointing_to: page)
endforeach
