/* Finds every stored version of one key. */
#include "inspect/walk.h"
#include "remote/remote.h"

struct key_walk {
	struct walk walk;
	struct lsm *db;
	unsigned tree;
	struct slice key;
	struct file_name file; /* that is being read */
};

static void tell_bad(struct key_walk *k, const char *part, uint64_t offset, uint64_t size,
		     int error)
{
	walk_check(&k->walk, error);
	walk_tell_damage(&k->walk, LSM_FACT(0, "damage", lsm_text("file", k->file.text),
					    lsm_text("part", part),
					    lsm_if(size > 0, lsm_number("offset", offset)),
					    lsm_if(size > 0, lsm_number("size", size)),
					    lsm_text("cause", lsm_strerror(error))));
}

static void tell_bad_frame(void *context, uint64_t position, uint64_t size, int error)
{
	struct key_walk *k = context;

	if (error == -EREMOTEIO && remote_of(k->db)->tier)
		TELL(&k->walk, 2, "evicted", lsm_text("file", k->file.text),
		     lsm_number("offset", position), lsm_number("size", size));
	else
		tell_bad(k, "frame", position, size, error);
}

static void tell_spans(struct key_walk *k, struct slice ref)
{
	struct ref_reader reader;
	struct span span;

	if (ref_reader_init(&reader, ref) < 0)
		return;

	while (walk_goes_on(&k->walk) && ref_reader_next(&reader, &span) > 0) {
		struct value_location location;
		int r = value_store_locate(db_values(k->db), span_range(&span), &location);

		if (r < 0) {
			k->file = file_name_of(FILE_SEGMENT, address_segment(span.address));
			tell_bad(k, "frame", address_offset(span.address),
				 span_range(&span).end - span.address, r);
			continue;
		}
		k->file = name_of(store_file_identity(location.file));
		walk_span(&k->walk, 2, &span, location, tell_bad_frame, k);
		store_file_unref(location.file);
	}
}

static int tell_version(struct key_walk *k, struct entry entry, struct source source)
{
	entry.key = k->key;
	if (!walk_entry(&k->walk, 1, k->tree, &entry, source))
		return -EUCLEAN;
	if (entry.kind == ENTRY_REF)
		tell_spans(k, entry.value);
	return 0;
}

static void tell_cover(struct key_walk *k, struct cover cover, const char *source)
{
	if (cover.delete_seq > 0)
		TELL(&k->walk, 1, "delete_range", lsm_number("seq", cover.delete_seq),
		     lsm_text("in", source));
	if (cover.lost_seq > 0)
		TELL(&k->walk, 1, "lost_range", lsm_number("seq", cover.lost_seq),
		     lsm_text("in", source));
}

static void search_memtable(struct key_walk *k, const struct memtable *memtable)
{
	struct source source = { .name = "memtable" };
	struct entry entry;
	int r = 0;

	for (const struct memtable_version *version = memtable_find(memtable, k->key);
	     version && r == 0; version = memtable_version_older(version)) {
		memtable_version_read(version, &entry);
		r = tell_version(k, entry, source);
	}
	tell_cover(k, memtable_cover(memtable, k->key, SEQ_MAX), source.name);
}

/* A cached block does not say where it came from, so the table is opened without the cache. */
static int search_table(struct key_walk *k, const struct table_handle *handle, struct source source,
			struct block_ref *block)
{
	CLEANUP(table_closep) struct table *table = NULL;
	uint64_t hash = filter_hash(k->key);
	struct table_hit hit;
	int r = table_open(handle->file, NULL, &table);

	if (r < 0)
		return r;

	r = table_get_begin(table, k->key, hash, &hit, block);
	if (r == TABLE_NEEDS_BLOCK)
		r = table_get_finish(table, k->key, hash, *block, NULL, &hit);
	if (r > 0) {
		source.block_offset = block->offset;
		do
			r = tell_version(k, hit.entry, source);
		while (r == 0 && (r = table_hit_older(&hit)) > 0);
		block_unref(hit.block);
	}
	tell_cover(k, fragments_cover(table_fragments(table), k->key, SEQ_MAX), source.name);
	return r;
}

static void search_run(struct key_walk *k, const struct run *run)
{
	const struct table_handle *handle = run_find(run, k->key);
	struct block_ref block = { 0 };
	struct file_name name;
	int r;

	if (!handle)
		return;

	name = name_of(store_file_identity(handle->file));
	r = search_table(k, handle, (struct source){ name.text, true, run->placement.level, 0 },
			 &block);
	if (r < 0) {
		k->file = name;
		tell_bad(k, block.size > 0 ? block_kind_name(BLOCK_DATA) : "index", block.offset,
			 block.size, r);
	}
}

int lsm_inspect_key(struct lsm *db, unsigned tree, const void *key, size_t key_size,
		    const struct lsm_inspector *inspector)
{
	CLEANUP(read_state_unrefp)
	struct read_state *read_state = read_state_acquire(db_versions(db), NULL);
	struct key_walk k = {
		.walk = { .inspector = inspector, .gather.storage = db_env(db)->storage },
		.db = db,
		.tree = tree,
		.key = slice_of(key, key_size),
	};

	if (tree >= db_env(db)->tree_count || CHECK_RESERVED(inspector, NULL) < 0)
		return -EINVAL;

	for (unsigned i = 0; i < read_state->memtable_set_count; i++)
		search_memtable(&k, read_state->memtable_sets[i]->trees[tree]);
	for (size_t i = 0; i < read_state->version->trees[tree].count; i++)
		search_run(&k, &read_state->version->trees[tree].runs[i]);
	tell_cover(&k,
		   (struct cover){ .lost_seq = loss_list_stale_seq(&read_state->version->losses,
								   tree, k.key, SEQ_MAX) },
		   "manifest");

	walk_release(&k.walk);
	return k.walk.result;
}
