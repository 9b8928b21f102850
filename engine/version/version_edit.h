/* One atomic change to the committed state, and its record in the manifest. */
#pragma once

#include "version/memtable_set.h"
#include "version/version.h"

struct version_edit {
	const char *cause;
	struct version_change tables;
	bool moves; /* the tables that are removed are added again */

	/* For a flush: the oldest memtables, whose segments pass behind the replay point. */
	const struct memtable_set *flushed;

	/* For reclamation: files that go, and the pack, if any, that has their live bytes. */
	struct value_file *const *reclaimed;
	size_t reclaimed_count;
	struct value_file *pack; /* taken over on success */

	const struct edit_field *field; /* anything else, which the caller applies */
	struct slice encoded_fields;    /* likewise */
	uint64_t last_seq; /* if not 0: the added tables use numbers up to this, past the log's */
	bool settled;
};

/* The counters once the edit is applied. */
struct counters version_edit_counters(const struct version_edit *edit, struct counters before,
				      struct env *env);

/* Appends the body of the edit's record. `values` has the segments that a flush passes. */
void version_edit_encode(const struct version_edit *edit, const struct env *env,
			 struct value_store *values, const struct counters *before,
			 const struct counters *after, struct buffer *out);

/* Each appends one field. */
void encode_note_field(const struct env *env, const char *text, struct buffer *out);
void encode_table_field(const struct placed_table *table, struct buffer *out);
void encode_values_field(const struct value_file *file, struct buffer *out);
