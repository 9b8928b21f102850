install_man('lsmfs.1')
