/* Where requests go: the parts of s3://BUCKET/PREFIX, and the server. */
#pragma once

#include "base/buffer.h"
#include "lsm.h"

/* Zero-initialise it, and release it whatever these return. */
struct address {
	char *url; /* canonical */
	char *bucket;
	char *prefix;   /* empty, or ending in a slash */
	char *endpoint; /* for messages */
	bool is_amazon; /* no endpoint was given */
	char *base;     /* the bucket over HTTP, with no slash at the end */
};

MUST_CHECK int address_parse(struct address *address, const char *url, struct lsm_error *error);

/*
 * After address_parse(). With no `endpoint`, it is Amazon's for the region.
 * `origin` says in a message where the endpoint came from.
 */
MUST_CHECK int address_locate(struct address *address, const char *endpoint, const char *origin,
			      const char *region, struct lsm_error *error);

void address_release(struct address *address);

/* Appends `text` in the one encoding that a signature accepts; in a path, slashes stay. */
void address_encode(struct buffer *out, const char *text, bool is_path);
