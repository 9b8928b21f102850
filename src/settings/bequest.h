/*
 * The options and keys that the first daemon of a mount leaves to all later ones. They have no
 * terminal to ask on, and a file that the keys came from may be gone, or lie on the mount itself.
 */
#pragma once

#include "restart/handover.h"
#include "settings/mount_settings.h"

/* `key` is NULL for a plain store. */
MUST_CHECK int bequest_leave(struct handover *handover, const struct mount_settings *settings,
			     const struct lsm_master_key *key);

/* After the remote's settings have changed, so that the next daemon pushes as this one does. */
MUST_CHECK int bequest_update(struct handover *handover, const struct mount_settings *settings);

/* The rest log their failures. */

MUST_CHECK int bequest_take_options(const struct handover *handover, struct options *options);

/* Before remote_mount_prepare(). It gives nothing if the options now name another remote. */
MUST_CHECK int bequest_take_credentials(const struct handover *handover,
					const struct remote_options *options,
					struct remote_mount *remote);

/* For a bucket that is read in place. */
MUST_CHECK int bequest_take_bucket_head(const struct handover *handover,
					struct lsm_bucket_head *ret);

/* Leaves `ret` alone for a plain store. */
MUST_CHECK int bequest_take_key(const struct handover *handover, struct lsm_master_key **ret);
