/* What the steps of a rebuild share. rebuild.c runs them in the order that they have here. */
#pragma once

#include "db/db_private.h"
#include "db/hints.h"
#include "db/stale.h"
#include "table/root.h"

/* A file of the listing. */
struct found {
	struct file_header header;
	uint64_t size;
	bool has_header, has_root;
	bool usable; /* enough is known to list it */
	bool dead;
	bool wanted; /* a table that is given up only for others that are seen to cover it */
	struct table_root root; /* of a table; without `has_root`, only the summary and tree */
	struct value_file_info values; /* of a pack */
};

struct rebuild {
	struct recovery *recovery;
	const struct listing *listing;
	struct found *files; /* as in the listing */
	struct hints hints;
	const struct catalog *old; /* of this store's manifest, or empty */
	size_t *holes; /* indexes in `old` of the tables that are lacking, with no successor */
	size_t hole_count;
	/* If the replay point is before the manifest's: a hole that the log helps to fill. */
	const struct table_info *rewound_for;
	struct counters counters;
	unsigned tree_count;
};

static inline struct found *find(const struct rebuild *rebuild, enum file_kind kind,
				 uint64_t number)
{
	const struct listed_file *file = listing_find(rebuild->listing, kind, number);

	return file ? &rebuild->files[file - rebuild->listing->files] : NULL;
}

static inline bool is_table(const struct found *found)
{
	return found->usable && found->header.kind == FILE_TABLE;
}

static inline bool has_number(const uint64_t *numbers, size_t count, uint64_t number)
{
	for (size_t i = 0; i < count; i++)
		if (numbers[i] == number)
			return true;
	return false;
}

static inline bool is_made_from(const struct found *table, uint64_t number)
{
	return is_table(table) &&
	       has_number(table->root.origin.inputs, table->root.origin.input_count, number);
}

static inline const struct table_info *hole_at(const struct rebuild *rebuild, size_t index)
{
	return &rebuild->old->files[rebuild->holes[index]].field.table;
}

static inline bool stands_in(const struct found *table, const struct table_info *hole)
{
	return table->has_root &&
	       stale_may_stand_in(table->root.origin.tree, &table->root.summary, hole);
}

static inline void bury(struct rebuild *rebuild, const uint64_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct found *table = find(rebuild, FILE_TABLE, numbers[i]);

		if (table && !table->wanted)
			table->dead = true;
	}
}

/* Fills `files` and `hints`, and names the store. */
MUST_CHECK int rebuild_read_files(struct rebuild *rebuild);

/* Finds the holes, and the tables that compactions replaced. */
MUST_CHECK int rebuild_judge_tables(struct rebuild *rebuild);

/* Chooses the replay point, and gives up the tables of flushes after it. */
MUST_CHECK int rebuild_judge_flushes(struct rebuild *rebuild);

uint64_t rebuild_newest_seq_before(const struct rebuild *rebuild, uint64_t replay_segment);

/* Raises the last sequence number to where the replayed log begins. */
MUST_CHECK int rebuild_follow_log(struct rebuild *rebuild);
