/*
 * Checks an encrypted store without its key: whether each file that the manifest's outline names
 * is there, and whether all checksums in it hold. That finds rot, but no tampering, and cannot say
 * which keys or values are affected. Bytes that nothing refers to any more count like all others.
 */
#pragma once

#include "check/check.h"
#include "version/outline.h"

/* For a check that check_open() has left with -ENOKEY. */
MUST_CHECK int check_without_key(struct check *check);

/* ---- keyless_files.c. Each walk ends at its first fault, which it leaves in `fault`. ---- */

/* Set the first three fields, and zero the rest. */
struct keyless_walk {
	struct store_file *file; /* only the salt of its id matters */
	struct file_id store;    /* of a segment: the one that wrote it */
	bool quick;              /* units are not read */

	int error; /* of the first fault, or 0 */
	uint64_t fault;
	/* Of a segment. */
	uint64_t records_end; /* of the last record that could be read */
	uint64_t durable;     /* the highest address that a sync marker in it names */

	struct buffer bytes, contents;
};

void keyless_walk_release(struct keyless_walk *walk);

/* These fail only for what is not damage. */
MUST_CHECK int keyless_walk_table(struct keyless_walk *walk);
MUST_CHECK int keyless_walk_pack(struct keyless_walk *walk);
/* It reads on after a fault, for the sync markers. Where the records end is always one. */
MUST_CHECK int keyless_walk_segment(struct keyless_walk *walk);
