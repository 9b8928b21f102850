/* Walks a table's blocks as they lie, so that a damaged index or root hides nothing. */
#include "inspect/walk.h"
#include "table/root.h"
#include "table/table_layout.h"
#include "table/table_verify.h"

struct table_walk {
	struct walk *walk;
	unsigned tree;
	struct buffer key;
};

static void tell_numbers(struct walk *walk, const char *kind, const uint64_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct file_name name = file_name_of(FILE_TABLE, numbers[i]);

		TELL(walk, 1, kind, lsm_text("file", name.text));
	}
}

static void tell_root(struct table_walk *t, struct store_file *file)
{
	CLEANUP(table_root_release) struct table_root root = { 0 };
	const struct table_summary *summary = &root.summary;

	if (!walk_check(t->walk, root_block_read(file, &root.bytes)) ||
	    !walk_check(t->walk, table_root_decode(&root)))
		return;

	t->tree = root.origin.tree;
	TELL(t->walk, 0, "summary", lsm_number("tree", t->tree),
	     lsm_number("entries", summary->entries), lsm_number("deletes", summary->deletes),
	     lsm_number("fragments", summary->fragments),
	     lsm_number("raw_bytes", summary->raw_bytes),
	     lsm_number("ref_bytes", summary->ref_bytes), lsm_number("seq_min", summary->seq_min),
	     lsm_number("seq_max", summary->seq_max), lsm_number("partitions", root.top.count),
	     lsm_number("prefix_size", root.prefix_size),
	     lsm_number("filter_probes", root.filter_probes),
	     lsm_number("replay_segment", root.origin.replay_segment),
	     key_field("start", t->tree, summary->start), key_field("end", t->tree, summary->end));
	tell_numbers(t->walk, "replaces", root.origin.inputs, root.origin.input_count);
	tell_numbers(t->walk, "outlives", root.origin.retired, root.origin.retired_count);
}

static void tell_versions(struct table_walk *t, const struct data_record *record)
{
	struct decoder versions = { .rest = record->versions };
	struct entry entry;

	buffer_clear(&t->key);
	buffer_append(&t->key, record->prefix);
	buffer_append(&t->key, record->suffix);
	if (!walk_check(t->walk, buffer_status(&t->key)))
		return;

	entry.key = buffer_slice(&t->key);
	while (walk_goes_on(t->walk) && version_decode(&versions, &entry) > 0)
		if (walk_entry(t->walk, 1, t->tree, &entry, (struct source){ 0 }) &&
		    entry.kind == ENTRY_REF)
			walk_ref(t->walk, 2, entry.value);
}

static void tell_data(struct table_walk *t, struct slice contents)
{
	struct data_record record;
	struct data_block block;

	if (data_block_parse(contents, &block) < 0)
		return;
	for (uint32_t i = 0; i < block.count && walk_goes_on(t->walk); i++)
		if (data_block_record(&block, i, &record))
			tell_versions(t, &record);
}

static void tell_index(struct table_walk *t, struct slice contents)
{
	struct index_block index;
	struct index_child child;

	if (index_block_parse(contents, &index) < 0)
		return;
	for (uint32_t i = 0; i < index.count && walk_goes_on(t->walk); i++)
		if (index_block_child(&index, i, &child) == 0 &&
		    walk_check(t->walk, index_block_bound(&index, i, &t->key)))
			TELL(t->walk, 1, "child", lsm_number("offset", child.block.offset),
			     lsm_number("size", child.block.size),
			     lsm_number("seq_max", child.seq_max),
			     key_field("start", t->tree, buffer_slice(&t->key)));
}

static void tell_range(struct table_walk *t, const char *kind, const struct fragment *fragment,
		       uint64_t seq)
{
	TELL(t->walk, 1, kind, lsm_number("seq", seq), lsm_number("tree", t->tree),
	     key_field("start", t->tree, fragment->start),
	     key_field("end", t->tree, fragment->end));
}

static void tell_fragments(struct table_walk *t, struct slice contents)
{
	CLEANUP(fragments_release) struct fragments fragments = { 0 };

	if (!walk_check(t->walk, fragments_decode(contents, &fragments)))
		return;

	for (size_t i = 0; i < fragments.count; i++) {
		const struct fragment *fragment = &fragments.items[i];

		if (fragment->lost_seq > 0)
			tell_range(t, "lost_range", fragment, fragment->lost_seq);
		for (size_t d = 0; d < fragment->delete_count; d++)
			tell_range(t, "delete_range", fragment, fragment->delete_seqs[d]);
	}
}

/* What is malformed within an intact block is left for table_verify() to name. */
static int tell_extent(void *context, const struct table_extent *extent)
{
	struct table_walk *t = context;

	if (!extent->intact) {
		walk_damage(t->walk, "block", extent->offset, extent->size, -EUCLEAN);
		return t->walk->result;
	}

	TELL(t->walk, 0, "block", lsm_text("type", block_kind_name(extent->header.kind)),
	     lsm_number("offset", extent->offset), lsm_number("size", extent->size),
	     lsm_number("raw_size", extent->header.raw_size),
	     lsm_text("codec", codec_name(extent->header.codec)));
	if (extent->header.kind == BLOCK_DATA)
		tell_data(t, extent->contents);
	else if (extent->header.kind == BLOCK_INDEX)
		tell_index(t, extent->contents);
	else if (extent->header.kind == BLOCK_FRAGMENTS)
		tell_fragments(t, extent->contents);
	return MIN(t->walk->result, 0);
}

static int tell_problem(void *context, const struct table_problem *problem)
{
	struct table_walk *t = context;

	/* The header has been told of already. */
	if (problem->offset == 0 && strcmp(problem->part, "header") == 0)
		return 0;

	walk_tell_damage(
		t->walk,
		LSM_FACT(0, "damage", lsm_text("part", problem->part),
			 lsm_number("offset", problem->offset), lsm_text("cause", problem->phrase),
			 lsm_if(problem->has_range, key_field("start", t->tree, problem->start)),
			 lsm_if(problem->has_range, key_field("end", t->tree, problem->end))));
	return MIN(t->walk->result, 0);
}

void walk_table(struct walk *walk, struct store_file *file, unsigned tree)
{
	struct table_walk t = { .walk = walk, .tree = tree };

	tell_root(&t, file);
	if (walk_check(walk, table_for_each_extent(file, tell_extent, &t)))
		walk_check(walk, table_verify(file, tell_problem, &t));
	buffer_release(&t.key);
}
