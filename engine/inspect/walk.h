/*
 * What the walks of lsm_inspect.h share. A walk reads one file, one key or the whole store, and
 * hands the caller a tree of facts. It writes nothing, and reports damage as a fact and goes on.
 */
#pragma once

#include "format/entry.h"
#include "log/gather.h"
#include "lsm_inspect.h"
#include "version/loss.h"

struct walk {
	const struct lsm_inspector *inspector;
	int result; /* 0, 1 after damage, or a failure, which sticks and silences the rest */
	struct gather gather;
	struct buffer loaded;
};

void walk_release(struct walk *walk);
void walk_tell(struct walk *walk, const struct lsm_fact *fact);
#define TELL(walk, ...) walk_tell((walk), LSM_FACT(__VA_ARGS__))

static inline bool walk_goes_on(const struct walk *walk)
{
	return walk->result >= 0;
}

/* True if `r` is no error. Lack of memory ends the walk; other errors are the caller's to tell. */
bool walk_check(struct walk *walk, int r);

/* Tells that `size` bytes at `offset` cannot be used. A size of 0 is an unknown one. */
void walk_damage(struct walk *walk, const char *part, uint64_t offset, uint64_t size, int error);
/* The same for a fact of kind "damage" with other fields. */
void walk_tell_damage(struct walk *walk, const struct lsm_fact *fact);

/* Where a version of a key was found. Zeroed, it is not told. */
struct source {
	const char *name; /* "memtable" or a table's */
	bool is_table;
	unsigned level;
	uint64_t block_offset;
};

/* Returns false if the entry's reference is malformed. Its spans are left to the caller. */
bool walk_entry(struct walk *walk, unsigned depth, unsigned tree, const struct entry *entry,
		struct source source);

/* Tells of the spans of a reference whose bytes are out of reach. */
void walk_ref(struct walk *walk, unsigned depth, struct slice ref);

typedef void (*bad_bytes_fn)(void *context, uint64_t position, uint64_t size, int error);

/* Tells of a span, a frame at a time, and verifies its bytes. It borrows `location`. */
void walk_span(struct walk *walk, unsigned depth, const struct span *span,
	       struct value_location location, bad_bytes_fn on_bad, void *context);

void walk_table_info(struct walk *walk, unsigned depth, const struct table_info *table);
void walk_loss(struct walk *walk, unsigned depth, const struct loss *loss);
void walk_snapshot(struct walk *walk, unsigned depth, const struct lsm_snapshot_info *snapshot);
/* The fields of a version edit: 0 or -errno. */
MUST_CHECK int walk_items(struct walk *walk, struct slice edit);

/* The next three take over after the header. */
/* `tree` serves if the root is damaged; it is LSM_TREES_MAX if that is not known. */
void walk_table(struct walk *walk, struct store_file *file, unsigned tree);
void walk_pack(struct walk *walk, struct store_file *file);
/* `unflushed`: the manifest shows that the segment is at or past the replay point. */
void walk_records(struct walk *walk, struct store_file *file, const struct file_header *header,
		  bool unflushed);

/* lsm_inspect_file() for a file of any storage. */
MUST_CHECK int inspect_file(struct lsm_storage *storage, const char *name,
			    const struct lsm_inspector *inspector);

/* The same for parity; -EBADMSG if the file is none. */
MUST_CHECK int inspect_parity(struct lsm_storage *storage, const char *name,
			      const struct lsm_inspector *inspector);

const char *codec_name(enum lsm_codec codec);
const char *file_kind_name(enum file_kind kind);

static inline struct lsm_field key_field(const char *name, unsigned tree, struct slice key)
{
	return lsm_key(name, tree, key.data, key.size);
}

static inline struct lsm_field text_field(const char *name, struct slice text)
{
	return lsm_bytes(name, LSM_FIELD_TEXT, text.data, text.size);
}

static inline struct lsm_field id_field(const char *name, const struct file_id *id)
{
	return lsm_bytes(name, LSM_FIELD_ID, id->bytes, sizeof(id->bytes));
}

static inline struct lsm_field time_field(const char *name, uint64_t time_ns)
{
	return lsm_time(name, (int64_t)(time_ns / NS_PER_S), time_ns % NS_PER_S);
}

static inline struct file_name name_of(const struct file_identity *identity)
{
	return file_name_of(identity->kind, identity->number);
}
