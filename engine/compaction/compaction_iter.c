#include "compaction/compaction_iter.h"

#include "read/resolver.h"

void compaction_iter_release(struct compaction_iter *iter)
{
	for (size_t i = 0; i < iter->merged_count; i++)
		buffer_release(&iter->merged[i]);
	free(iter->merged);
	free(iter->kept);
	free(iter->scratch);
	free(iter->sorted);
}

static int keep(struct compaction_iter *iter, const struct entry *entry)
{
	int r = ARRAY_RESERVE(iter->kept, iter->capacity, iter->count + 1);

	if (r == 0)
		iter->kept[iter->count++] = *entry;
	return r;
}

/* Folds `older` into the operand that was kept last, or keeps it too where that cannot be done. */
static int fold(struct compaction_iter *iter, const struct entry *older)
{
	struct entry *operand = &iter->kept[iter->count - 1];
	struct buffer *merged;
	int r;

	if (older->kind == ENTRY_REF || !iter->merge)
		return keep(iter, older);

	r = ARRAY_RESERVE(iter->merged, iter->merged_capacity, iter->count);
	if (r < 0)
		return r;
	while (iter->merged_count < iter->count)
		iter->merged[iter->merged_count++] = (struct buffer){ 0 };

	merged = &iter->merged[iter->count - 1];
	if (!merged->data || operand->value.data != merged->data)
		r = buffer_assign(merged, operand->value);
	if (r == 0)
		r = merge_into(iter->merge, older->value, merged, &iter->scratch);
	if (r == -ENOMEM)
		return r;

	/* An operator that fails must fail for readers too, not lose a version here. */
	if (r < 0)
		return keep(iter, older);

	operand->value = buffer_slice(merged);
	operand->kind = older->kind;
	return 0;
}

/*
 * Keeps, folds or drops the next older version. `snapshot_seq` is the oldest snapshot that sees the
 * version kept last. Returns 1 if no older version matters.
 */
static int take(struct compaction_iter *iter, const struct entry *entry,
		const struct fragment *fragment, uint64_t *snapshot_seq)
{
	const struct snapshot_list *snapshots = iter->snapshots;
	uint64_t first = snapshot_list_first_seeing(snapshots, entry->seq);
	bool deleted = fragment && fragment_delete_seq(fragment, first) > entry->seq;
	struct entry *last = iter->count > 0 ? &iter->kept[iter->count - 1] : NULL;
	int r = 0;

	if (!last || first != *snapshot_seq) {
		if (!deleted) {
			*snapshot_seq = first;
			r = keep(iter, entry);
		}
	} else if (last->kind == ENTRY_MERGE) {
		/* Versions may be lost between the two, so the result is unknown. */
		if (entry->seq <= iter->lost_seq || (fragment && entry->seq <= fragment->lost_seq &&
						     last->seq > fragment->lost_seq))
			r = deleted ? 0 : keep(iter, entry);
		else if (deleted || entry->kind == ENTRY_DELETE)
			last->kind = ENTRY_INLINE;
		else
			r = fold(iter, entry);
	}
	if (r < 0)
		return r;

	if (snapshots->count > 0 && first != snapshots->seqs[0])
		return 0;
	return deleted || iter->kept[iter->count - 1].kind != ENTRY_MERGE;
}

static int compare_newest_first(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	return (a->seq < b->seq) - (a->seq > b->seq);
}

static int take_unordered(struct compaction_iter *iter, const struct merger *merger,
			  const struct fragment *fragment)
{
	uint64_t snapshot_seq = 0;
	size_t count = 0;
	int r = 0;

	for (size_t i = 0; i < merger->ties && r == 0; i++) {
		struct cursor *cursor = merger->sources[i].cursor;

		do {
			if (ARRAY_RESERVE(iter->sorted, iter->sorted_capacity, count + 1) < 0)
				return -ENOMEM;
			iter->sorted[count++] = cursor->entry;
		} while ((r = cursor->ops->older(cursor)) > 0);
	}
	qsort(iter->sorted, count, sizeof(*iter->sorted), compare_newest_first);

	for (size_t i = 0; i < count && r == 0; i++)
		if (i == 0 || iter->sorted[i].seq != iter->sorted[i - 1].seq)
			r = take(iter, &iter->sorted[i], fragment, &snapshot_seq);
	return MIN(r, 0);
}

int compaction_iter_key(struct compaction_iter *iter, const struct merger *merger,
			const struct fragment *fragment, uint64_t lost_seq)
{
	uint64_t snapshot_seq = 0, limit = iter->drop_from ?: UINT64_MAX;

	iter->count = 0;
	iter->lost_seq = lost_seq;
	if (iter->unordered)
		return take_unordered(iter, merger, fragment);

	for (size_t i = 0; i < merger->ties; i++) {
		struct cursor *cursor = merger->sources[i].cursor;
		int r;

		do {
			/* A rebuild may keep two tables that hold the same version. */
			if (cursor->entry.seq >= limit)
				continue;

			limit = cursor->entry.seq;
			r = take(iter, &cursor->entry, fragment, &snapshot_seq);
			if (r != 0)
				return r < 0 ? r : 0;
		} while ((r = cursor->ops->older(cursor)) > 0);
		if (r < 0)
			return r;
	}
	return 0;
}
