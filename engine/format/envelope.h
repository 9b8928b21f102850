/*
 * What the head, a stub, REMOTE and KEYS have in common: each is read and written whole.
 *
 * envelope := magic:8 version:le32 body checksum:le64
 *
 * The checksum is seal_whole() of all that comes before it. A later release may add fields at
 * the end of a body.
 */
#pragma once

#include "format/header.h"

#define ENVELOPE_MAGIC_SIZE 8
#define ENVELOPE_VERSION 1

/* The body goes into `out`, which must start empty, between these two. */
void envelope_begin(const char *magic, struct buffer *out);
MUST_CHECK int envelope_end(struct buffer *out);

/* Ends the body with a MAC of all that is in `out`. */
void envelope_sign(const struct lsm_master_key *key, struct buffer *out);

/* For one that envelope_open() has accepted. */
bool envelope_is_authentic(struct slice in, const struct lsm_master_key *key);

/* Whether its checksum holds, whatever its magic and version. */
bool envelope_is_intact(struct slice in);

/* -EUCLEAN, or -EPROTONOSUPPORT for an intact one of another version. */
MUST_CHECK int envelope_open(struct slice in, const char *magic, struct decoder *body);
