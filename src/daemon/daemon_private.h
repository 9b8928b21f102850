/* What the files of the daemon share. */
#pragma once

#include "daemon/daemon.h"

#include "control/scrub_schedule.h"
#include "follower/follower.h"
#include "mount/paths.h"
#include "mount/remote_mount.h"
#include "ops/ops.h"
#include "restart/succession.h"
#include "schedule/hint_sweep.h"
#include "schedule/snapshot_schedule.h"
#include "settings/mount_settings.h"
#include "timer/timer.h"

struct daemon {
	const struct daemon_config *config;
	struct mount_paths paths;
	struct mount_settings settings;
	struct fs_options fs_options;
	struct remote_mount remote;
	struct lsm_master_key *key; /* NULL for a plain store */
	struct session *session;
	struct volume volume;
	struct succession succession;
	struct scrub_schedule scrub;
	struct timer timer;
	struct snapshot_schedule schedule;
	struct follower follower; /* in use if the volume has states */
	struct hint_sweep sweep;
	int directory; /* the store's, for the lock that tells tools that it is closing */
};

static inline bool is_heir(const struct daemon *daemon)
{
	return succession_is_heir(&daemon->succession);
}

/* All that can be refused before anything is touched. A bucket's settings do not count. */
MUST_CHECK int daemon_prepare(struct daemon *daemon);
