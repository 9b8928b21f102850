/* A mount's dealings with object storage. Failures are logged. */
#pragma once

#include "control/control.h"
#include "options.h"
#include "s3_access.h"

/* Zero-initialise it. It must outlive the store, and stay where it is. */
struct offsite {
	struct s3_access access;
	struct lsm_remote_status closing;
	const char *store; /* as it was typed, but a URL is made canonical */
	int note;          /* a descriptor of FS_UNSENT_NAME while the store closes, or 0 */
	bool read_only;
	bool is_bucket; /* the store is a bucket, read in place */
};

/*
 * Checks the options, reads AWS's configuration and sets `lsm` to use it, with no
 * request. `store` is as it was typed, or NULL.
 */
MUST_CHECK int offsite_prepare(struct offsite *offsite, const struct remote_options *options,
			       const char *store, struct lsm_options *lsm);

/* Just before the canonical `store` is opened with `lsm`. A bucket's head is fetched here. */
MUST_CHECK int offsite_attach(struct offsite *offsite, const char *store, struct lsm_options *lsm);

/*
 * After the open: tells `control` of the bucket, and warns if the store depends on one that
 * this mount does not push to.
 */
void offsite_greet(const struct offsite *offsite, struct fs *fs, const char *store,
		   struct control *control);

/*
 * Around the close. The second fails if the last push did not finish, and leaves word of that
 * in the store's `directory` for whoever waits for the unmount.
 */
void offsite_begin_close(struct offsite *offsite, int directory);
MUST_CHECK int offsite_finish(const struct offsite *offsite, int directory);

void offsite_release(struct offsite *offsite);

/* In the process that unmounted `store`, once it is closed: repeats that word, and fails then. */
int offsite_report_unsent(const char *store);
