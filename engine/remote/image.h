/*
 * The files that make a store of a head's objects: the two copies of the manifest and, if the
 * head has a log to replay, one more segment. Its mark vouches for that log, so that damage
 * there is reported, and not cut off as a torn tail.
 */
#pragma once

#include "remote/head.h"

struct image_file {
	struct file_name name;
	struct buffer bytes;
};

/* Zero-initialise it. */
struct image {
	struct image_file files[3];
	size_t count;
};

void image_release(struct image *image);
MUST_CHECK int image_make(const struct head *head, struct image *ret);
