/*
 * The log as a value log: knows which file holds the frames of each segment, the
 * segment itself or a pack that its live bytes were copied to. A segment is in at
 * most one file, and an address means the same bytes in either. Thread-safe.
 */
#pragma once

#include "table/address_list.h"

/* A read or a write of this many bytes is taken to be part of a stream. */
#define BULK_SIZE_MIN (64 * KIB)

struct pack_member {
	uint32_t segment;
	uint64_t salt; /* of the segment: units keep their checksums when they move */
};

/* A segment or a pack, as the manifest describes it. */
struct value_file_info {
	struct file_identity identity;
	uint64_t size;
	/* Of an encrypted segment: a crash may have torn this many bytes at its end. */
	uint64_t torn_size;
	/* The rest is for packs. */
	uint64_t payload; /* the bytes that were copied */
	struct block_ref map;
	struct pack_member *members; /* ascending */
	size_t member_count;
};

/* Bytes of a pack that were found without its map. */
struct found_range {
	struct address_range range;
	uint64_t position; /* in the file */
};

struct value_file {
	struct store_file *file;
	/* A segment is its own one member. Its size and payload are set when it is committed. */
	struct value_file_info info;
	bool has_frames; /* set while the segment is written or replayed */
	bool committed;  /* the manifest lists it, so it is behind the replay point */

	/* Set by a repair, and used where the map fails. Ascending, and freed with the file. */
	struct found_range *found;
	size_t found_count;

	/* For reclamation, which alone removes a committed file. */
	uint64_t live;    /* at most this much of the payload is still referred to */
	bool passed_over; /* until the next GC pass: unreadable, or under a memtable */
};

/* Copies `info`. */
MUST_CHECK int value_file_new(struct store_file *file, const struct value_file_info *info,
			      struct value_file **ret);
/* The same, with a new handle on the file. */
MUST_CHECK int value_file_open(struct file_set *files, const struct value_file_info *info,
			       struct value_file **ret);
void value_file_free(struct value_file *file);
DEFINE_CLEANUP(struct value_file, value_file_free)

struct value_store;

MUST_CHECK int value_store_new(struct cache *cache, struct value_store **ret);
void value_store_free(struct value_store *store);

/* Takes over `file`, on success. -EUCLEAN if one of its segments is held already. */
MUST_CHECK int value_store_add(struct value_store *store, struct value_file *file);

/* The segment's own file, or NULL. For the owner of an uncommitted segment. */
struct value_file *value_store_segment(struct value_store *store, uint64_t segment);

/* Hands a segment, now complete, to reclamation. */
void value_store_commit(struct value_store *store, struct value_file *file);

/*
 * Retires and frees `old`. Their segments that are members of `pack`, which is
 * taken over and may be NULL, are read from there now. It cannot fail.
 */
void value_store_replace(struct value_store *store, struct value_file *const *old, size_t count,
			 struct value_file *pack);

/* The committed files, in an array to free(). They last until they are replaced. */
MUST_CHECK int value_store_list(struct value_store *store, struct value_file ***ret, size_t *count);

struct value_location {
	struct store_file *file; /* a reference, which keeps the bytes readable */
	uint64_t position;
	uint64_t salt;
	bool committed; /* so it has been synced */
};

/* -EUCLEAN if no file holds all of `range`. */
MUST_CHECK int value_store_locate(struct value_store *store, struct address_range range,
				  struct value_location *ret);

void value_store_totals(struct value_store *store, uint64_t *files, uint64_t *bytes);

/* The bytes of the segments numbered from `segment` on, and of the packs from `pack` on. */
uint64_t value_store_bytes_from(struct value_store *store, uint64_t segment, uint64_t pack);
