#include "db/generation.h"

#include "base/lock.h"

int generation_new(unsigned tree_count, uint64_t size_hint, uint64_t first_segment,
		   struct generation **ret)
{
	CLEANUP(generation_unrefp) struct generation *generation = calloc(1, sizeof(*generation));

	if (!generation)
		return -ENOMEM;

	atomic_init(&generation->refs, 1);
	atomic_init(&generation->end_segment, UINT64_MAX);
	pthread_mutex_init(&generation->shared_mutex, NULL);
	generation->first_segment = generation->last_segment = first_segment;

	for (; generation->tree_count < tree_count; generation->tree_count++) {
		int r = memtable_new(size_hint, &generation->trees[generation->tree_count]);

		if (r < 0)
			return r;
	}
	*ret = TAKE(generation);
	return 0;
}

struct generation *generation_ref(struct generation *generation)
{
	atomic_fetch_add_explicit(&generation->refs, 1, memory_order_relaxed);
	return generation;
}

void generation_unref(struct generation *generation)
{
	if (atomic_fetch_sub_explicit(&generation->refs, 1, memory_order_acq_rel) > 1)
		return;

	for (unsigned tree = 0; tree < generation->tree_count; tree++)
		memtable_free(generation->trees[tree]);
	op_reader_release(&generation->ops);
	pthread_mutex_destroy(&generation->shared_mutex);
	free(generation->shared);
	free(generation);
}

static int note_shared(struct generation *generation, struct slice ref)
{
	struct ref_reader reader;
	struct span span;
	int r = ref_reader_init(&reader, ref);

	WITH_MUTEX(&generation->shared_mutex);
	while (r >= 0 && (r = ref_reader_next(&reader, &span)) > 0) {
		struct address_range range = span_range(&span);

		generation->shared_bytes += range.end - range.start;
		if (address_segment(range.start) >= generation->first_segment)
			continue;

		r = ARRAY_RESERVE(generation->shared, generation->shared_capacity,
				  generation->shared_count + 1);
		if (r == 0)
			generation->shared[generation->shared_count++] = range;
	}
	return r;
}

static int apply_op(struct generation *generation, struct memtable *memtable, const struct op *op)
{
	struct entry entry = { op->key, op->value, op->seq, (enum entry_kind)op->kind };

	if (op->kind == OP_DELETE_RANGE)
		return memtable_delete_range(memtable, op->key, op->value, op->seq);

	if (op->kind == OP_FRAMES)
		entry.kind = ENTRY_REF;
	if (op->kind == OP_SHARE) {
		int r = note_shared(generation, op->value);

		if (r < 0)
			return r;
	}
	return memtable_add(memtable, &entry);
}

int generation_apply(struct generation *generation, const struct record *record, uint64_t segment)
{
	uint64_t bytes = atomic_load_explicit(&generation->bytes, memory_order_relaxed);
	struct op op;
	int r;

	op_reader_start(&generation->ops, record, segment);
	while ((r = op_reader_next(&generation->ops, &op)) > 0) {
		struct memtable *memtable = generation->trees[op.tree];

		if (!memtable)
			return -EUCLEAN;

		bytes -= memtable_bytes(memtable);
		r = apply_op(generation, memtable, &op);
		if (r < 0)
			return r;
		bytes += memtable_bytes(memtable);
	}
	if (r < 0)
		return r;

	atomic_store_explicit(&generation->bytes, bytes, memory_order_relaxed);
	generation->last_seq = generation->ops.seq - 1;
	generation->last_segment = segment;
	generation->log_bytes += record_end(record) - record->offset;
	return 0;
}
