/* Where requests go: the parts of s3://BUCKET/PREFIX, and the server. */
#pragma once

#include "base/buffer.h"
#include "lsm.h"

/* Whether the bucket is named in the host or in the path: AWS's addressing_style. */
enum addressing {
	ADDRESSING_AUTO, /* in the host at Amazon, else in the path */
	ADDRESSING_PATH,
	ADDRESSING_VIRTUAL, /* in the host, if that makes a valid name */
};

/* Zero-initialise it, and release it whatever these return. */
struct address {
	char *url; /* canonical */
	char *bucket;
	char *prefix;     /* empty, or ending in a slash */
	char *endpoint;   /* for messages */
	bool is_amazon;   /* no endpoint was given */
	char *base;       /* the bucket over HTTP, with no slash at the end */
	char *host;       /* of `base`, with its port */
	const char *path; /* the end of `base` that follows the host; it may be empty */
};

MUST_CHECK int address_parse(struct address *address, const char *url, struct lsm_error *error);

/*
 * After address_parse(). With no `endpoint`, it is Amazon's for the region.
 * `origin` says in a message where the endpoint came from.
 */
MUST_CHECK int address_locate(struct address *address, const char *endpoint, const char *origin,
			      const char *region, enum addressing addressing,
			      struct lsm_error *error);

void address_release(struct address *address);

/* Appends `text` in the one encoding that a signature accepts; in a path, slashes stay. */
void address_encode(struct buffer *out, const char *text, bool is_path);
