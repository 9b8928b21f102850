install_man('lsmfs.1')
install_man('liblsm.3')
install_man('lsmfsck.1')
install_man('lsmdump.1')
