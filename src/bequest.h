/*
 * The options and keys that the first daemon of a mount leaves to all later ones. They have no
 * terminal to ask on, and a file that the keys came from may be gone, or lie on the mount itself.
 */
#pragma once

#include "options.h"
#include "remote_mount.h"
#include "restart/handover.h"

/* `key` is NULL for a plain store. */
MUST_CHECK int bequest_leave(struct handover *handover, const struct options *options,
			     const struct remote_mount *remote, const struct lsm_master_key *key);

/* The rest log their failures. */

MUST_CHECK int bequest_take_options(const struct handover *handover, struct options *options);

/* Before remote_mount_prepare(). It gives nothing if the options now name another remote. */
MUST_CHECK int bequest_take_credentials(const struct handover *handover,
					const struct remote_options *options,
					struct remote_mount *remote);

/* Leaves `ret` alone for a plain store. */
MUST_CHECK int bequest_take_key(const struct handover *handover, struct lsm_master_key **ret);
