/*
 * AWS Signature Version 4 for S3.
 *
 * libcurl can sign too, but many of its releases do so wrongly: 8.14 to 8.18 take
 * %2B in a query for a blank, and Amazon's continuation tokens are full of it.
 */
#pragma once

#include "config.h"

#include <time.h>

#define SIGN_TIME_SIZE sizeof("20130524T000000Z")

struct header {
	const char *name;  /* in lower case */
	const char *value; /* with no blank at its ends; NULL leaves the header out */
};

/* A request exactly as it is sent. Its path and query are encoded by address_encode(). */
struct signed_request {
	const char *method, *path;
	const char *query;            /* sorted by name, or empty */
	const struct header *headers; /* sorted by name */
	size_t header_count;
	const char *payload_hash; /* as in x-amz-content-sha256 */
	const char *time;         /* as in x-amz-date */
};

/* The value of x-amz-date. */
void sign_format_time(time_t time, char ret[static SIGN_TIME_SIZE]);

/* Appends the value of the Authorization header. Check `out` with buffer_status(). */
void sign_request(const struct signed_request *request, const struct keys *keys, const char *region,
		  struct buffer *out);
