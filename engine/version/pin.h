/*
 * A store at one instant, with every file of it kept from being removed. It is what a manifest
 * is written from, and what a checkpoint, a rollback and a push start with.
 */
#pragma once

#include "version/version_set.h"

/* Zero-initialise it. */
struct pin {
	struct version_set *versions;
	struct read_state *read_state; /* its newest memtables go on growing, past `stamp.seq` */
	struct stamp stamp;
	struct counters counters;
	struct buffer features; /* their items */

	struct lsm_snapshot_info *snapshots; /* oldest first */
	size_t snapshot_count;

	/*
	 * Private copies, with their sizes then: first the segments and packs that the manifest
	 * lists, then the segments that are still to be replayed, in order.
	 */
	struct value_file **values;
	size_t committed_count, value_count;

	uint64_t last_segment; /* of the last batch */
	/* If the log was sealed: the first segment past the pin, and the length of the one before.
	 */
	uint64_t sealed_end, sealed_size;
	uint64_t sealed_link; /* that the first of those starts with */
};

void pin_release(struct pin *pin);

/*
 * For the one writer, between batches. It seals the log if that holds anything that the tables
 * do not, and the store is writable. It does not sync it.
 */
MUST_CHECK int version_set_pin(struct version_set *versions, struct pin *pin);

/* For any thread: only the files that the manifest lists. It does no I/O. */
MUST_CHECK int version_set_pin_committed(struct version_set *versions, struct pin *pin);

/* Appends the features and the trees, which every whole state starts with. */
void pin_encode_preamble(const struct pin *pin, struct buffer *out);

/* Appends the whole committed state, as the body of a manifest's first edit. */
MUST_CHECK int pin_encode(const struct pin *pin, struct buffer *out);
