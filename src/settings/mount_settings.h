/*
 * The options that a mount has in force: the defaults, the store's settings over those, and -o over
 * both. `lsmctl config` lists and changes them. Failures are logged.
 */
#pragma once

#include "fs_settings.h"
#include "mount/remote_mount.h"

/* It must stay where it is. */
struct mount_settings {
	const struct options *given; /* with what an earlier daemon has pinned */
	const char *typed;           /* the list that the user gave */
	char home[PATH_MAX];         /* for approvals; empty if the mount hides it */
	struct handover *handover;   /* to tell of changes; NULL in the first daemon */

	/* Once the session has started, the rest changes only under the mutex. */
	mutex_t mutex;
	struct options running; /* it borrows the buffers of `given` */
	struct fs_settings stored;
	struct remote_mount *remote;
	struct control *control;
	struct snapshot_schedule *schedule;
	struct fs *fs;
	struct lsm *db;
};

/* `given` must outlive it, and is what is in force until the store's settings are loaded. */
void mount_settings_init(struct mount_settings *settings, const struct options *given);

/* For the first daemon, before the mount on the canonical `point`. A later one is told. */
void mount_settings_find_home(struct mount_settings *settings, const char *point);

/* Before the canonical `store` is opened. Whatever keeps it from being read, the open reports. */
void mount_settings_load(struct mount_settings *settings, const char *store,
			 const struct lsm_master_key *key);

/* Whether the remote in force comes from the store. */
bool mount_settings_push_by_themselves(const struct mount_settings *settings);

/* After a refusal that stored settings may have caused: says so, and how to mount without them. */
void mount_settings_explain_failure(const struct mount_settings *settings);

/* After the open. Fails if the store has other settings than were loaded. */
MUST_CHECK int mount_settings_attach(struct mount_settings *settings, struct fs *fs,
				     struct remote_mount *remote, struct control *control);

/* Warns of a cap or a remote that earlier mounts had and this one lacks, and notes its own. */
void mount_settings_announce(struct mount_settings *settings);
