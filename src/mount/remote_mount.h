/*
 * Connects a mount to its remote in object storage, and reports a last push that did not
 * finish. Failures are logged.
 */
#pragma once

#include "control/control.h"
#include "mount/options.h"
#include "remote_access.h"

/* Zero-initialise it. It must outlive the store, and stay where it is. */
struct remote_mount {
	struct remote_options options; /* as at the mount */
	struct remote_access access;   /* likewise */
	struct later_client *later; /* from changes since; the store may use any until it closes */
	struct remote_access *current;
	struct lsm_remote_status closing;
	const char *store;      /* as it was typed, but a URL is made canonical */
	int note;               /* a descriptor of FS_UNSENT_NAME while the store closes, or 0 */
	struct buffer exported; /* an earlier daemon's client, if that is to be used */
	struct lsm_bucket_head head; /* if is_bucket; an earlier daemon may set it */
	bool read_only;
	bool is_bucket; /* the store is a bucket, read in place */
};

/*
 * Checks the options, reads AWS's configuration and sets `lsm` to use it, with no
 * request. `store` is as it was typed, or NULL.
 */
MUST_CHECK int remote_mount_prepare(struct remote_mount *remote,
				    const struct remote_options *options, const char *store,
				    struct lsm_options *lsm);

/* Just before the canonical `store` is opened with `lsm`. A bucket's head is fetched here. */
MUST_CHECK int remote_mount_attach(struct remote_mount *remote, const char *store,
				   struct lsm_options *lsm);

/* Whether a bucket that is open with `options` could be opened again as it is. Logs nothing. */
MUST_CHECK int remote_mount_try_again(struct remote_mount *remote, struct fs_options options,
				      struct lsm_error *error);

/*
 * After the open: tells `control` of the bucket, and warns if the store depends on one that
 * this mount does not push to.
 */
void remote_mount_announce(const struct remote_mount *remote, struct fs *fs, const char *store,
			   struct control *control);

/* Puts other options in force. A failure changes nothing, and is neither logged nor escaped. */
MUST_CHECK int remote_mount_change(struct remote_mount *remote,
				   const struct remote_options *options, struct lsm *db,
				   struct control *control, struct lsm_error *error);

/*
 * Call them before and after the close. If the last push did not finish, remote_mount_finish()
 * fails and leaves a message in the store's `directory` for whoever waits for the unmount.
 */
void remote_mount_begin_close(struct remote_mount *remote, int directory);
MUST_CHECK int remote_mount_finish(const struct remote_mount *remote, int directory);

void remote_mount_release(struct remote_mount *remote);

/*
 * For the process that unmounted `store`, once it is closed. If remote_mount_finish() left a
 * message, logs it and fails.
 */
int remote_mount_report_unsent(const char *store);
