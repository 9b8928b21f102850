#include "version/memtable_set.h"

int memtable_set_new(unsigned tree_count, uint64_t size_hint, uint64_t first_segment,
		     struct memtable_set **ret)
{
	CLEANUP(memtable_set_unrefp) struct memtable_set *memtables = calloc(1, sizeof(*memtables));

	if (!memtables)
		return -ENOMEM;

	atomic_init(&memtables->refs, 1);
	atomic_init(&memtables->end_segment, UINT64_MAX);
	pthread_mutex_init(&memtables->shared_mutex, NULL);
	memtables->first_segment = memtables->last_segment = first_segment;

	for (; memtables->tree_count < tree_count; memtables->tree_count++) {
		int r = memtable_new(size_hint, &memtables->trees[memtables->tree_count]);

		if (r < 0)
			return r;
	}
	*ret = TAKE(memtables);
	return 0;
}

struct memtable_set *memtable_set_ref(struct memtable_set *memtables)
{
	atomic_fetch_add_explicit(&memtables->refs, 1, memory_order_relaxed);
	return memtables;
}

UNSHARED void memtable_set_unref(struct memtable_set *memtables)
{
	if (atomic_fetch_sub_explicit(&memtables->refs, 1, memory_order_acq_rel) > 1)
		return;

	for (unsigned tree = 0; tree < memtables->tree_count; tree++)
		memtable_free(memtables->trees[tree]);
	op_reader_release(&memtables->ops);
	pthread_mutex_destroy(&memtables->shared_mutex);
	free(memtables->shared);
	free(memtables);
}

static int note_shared(struct memtable_set *memtables, struct slice ref)
{
	struct ref_reader reader;
	struct span span;
	int r = ref_reader_init(&reader, ref);

	WITH_MUTEX(&memtables->shared_mutex);
	while (r >= 0 && (r = ref_reader_next(&reader, &span)) > 0) {
		struct address_range range = span_range(&span);

		memtables->shared_bytes += range.end - range.start;
		if (address_segment(range.start) >= memtables->first_segment)
			continue;

		r = ARRAY_RESERVE(memtables->shared, memtables->shared_capacity,
				  memtables->shared_count + 1);
		if (r == 0)
			memtables->shared[memtables->shared_count++] = range;
	}
	return r;
}

int memtable_set_list_shared(struct memtable_set *memtables, struct address_range **ranges,
			     size_t *count, size_t *capacity)
{
	WITH_MUTEX(&memtables->shared_mutex);
	int r = ARRAY_RESERVE(*ranges, *capacity, *count + memtables->shared_count);

	for (size_t i = 0; i < memtables->shared_count && r == 0; i++)
		(*ranges)[(*count)++] = memtables->shared[i];
	return r;
}

static int apply_op(struct memtable_set *memtables, struct memtable *memtable, const struct op *op)
{
	struct entry entry = { op->key, op->value, op->seq, (enum entry_kind)op->kind };

	if (op->kind == OP_DELETE_RANGE)
		return memtable_delete_range(memtable, op->key, op->value, op->seq);

	if (op->kind == OP_FRAMES)
		entry.kind = ENTRY_REF;
	if (op->kind == OP_SHARE) {
		int r = note_shared(memtables, op->value);

		if (r < 0)
			return r;
	}
	return memtable_add(memtable, &entry);
}

int memtable_set_apply(struct memtable_set *memtables, const struct record *record,
		       uint64_t segment)
{
	uint64_t bytes = atomic_load_explicit(&memtables->bytes, memory_order_relaxed);
	struct op op;
	int r;

	op_reader_start(&memtables->ops, record, segment);
	while ((r = op_reader_next(&memtables->ops, &op)) > 0) {
		struct memtable *memtable = memtables->trees[op.tree];

		if (!memtable)
			return -EUCLEAN;

		bytes -= memtable_bytes(memtable);
		r = apply_op(memtables, memtable, &op);
		if (r < 0)
			return r;
		bytes += memtable_bytes(memtable);
	}
	if (r < 0)
		return r;

	atomic_store_explicit(&memtables->bytes, bytes, memory_order_relaxed);
	memtables->last_seq = memtables->ops.seq - 1;
	memtables->last_segment = segment;
	memtables->log_bytes += record_end(record) - record->offset;
	return 0;
}
