/*
 * lsmfs under the names by which mount(8) and umount(8) run it. Their command
 * lines and exit statuses are those that util-linux defines for helpers.
 */
#pragma once

#include "daemon/daemon.h"

/* mount.fuse.lsmfs STORE MOUNTPOINT [-sfnv] [-N NAMESPACE] [-o OPTIONS] [-t TYPE] */
int mount_helper_run(struct daemon_config *config, int argc, char **argv);

/* umount.fuse.lsmfs MOUNTPOINT [-flnrv] [-N NAMESPACE] [-t TYPE] */
int umount_helper_run(int argc, char **argv);
