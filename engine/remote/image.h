/*
 * The files that make a store of a head's objects: the two copies of the manifest, those of any
 * key slots and, if the head has a log to replay, one more segment. That segment holds a sync
 * marker which says that all of the log is durable, so damage there is reported, and not cut off as
 * a torn tail.
 */
#pragma once

#include "remote/head.h"

struct image_file {
	struct file_name name;
	struct buffer bytes;
};

/* Zero-initialise it. */
struct image {
	struct image_file files[5];
	size_t count;
};

void image_release(struct image *image);

/* Of an encrypted head without its key, the manifest is only a header, which asks for the key. */
MUST_CHECK int image_make(const struct head *head, const struct lsm_master_key *key,
			  struct image *ret);
