#include "compaction/collapse.h"

#include "read/resolver.h"

void collapse_release(struct collapse *collapse)
{
	for (size_t i = 0; i < collapse->merged_count; i++)
		buffer_release(&collapse->merged[i]);
	free(collapse->merged);
	free(collapse->kept);
	free(collapse->scratch);
	free(collapse->sorted);
}

static int keep(struct collapse *collapse, const struct entry *entry)
{
	int r = ARRAY_RESERVE(collapse->kept, collapse->capacity, collapse->count + 1);

	if (r == 0)
		collapse->kept[collapse->count++] = *entry;
	return r;
}

/* Folds `older` into the operand that was kept last, or keeps it too where that cannot be done. */
static int fold(struct collapse *collapse, const struct entry *older)
{
	struct entry *operand = &collapse->kept[collapse->count - 1];
	struct buffer *merged;
	int r;

	if (older->kind == ENTRY_REF || !collapse->merge)
		return keep(collapse, older);

	r = ARRAY_RESERVE(collapse->merged, collapse->merged_capacity, collapse->count);
	if (r < 0)
		return r;
	while (collapse->merged_count < collapse->count)
		collapse->merged[collapse->merged_count++] = (struct buffer){ 0 };

	merged = &collapse->merged[collapse->count - 1];
	if (!merged->data || operand->value.data != merged->data)
		r = buffer_assign(merged, operand->value);
	if (r == 0)
		r = merge_into(collapse->merge, older->value, merged, &collapse->scratch);
	if (r == -ENOMEM)
		return r;

	/* An operator that fails must fail for readers too, not lose a version here. */
	if (r < 0)
		return keep(collapse, older);

	operand->value = buffer_slice(merged);
	operand->kind = older->kind;
	return 0;
}

/* `viewer` is the oldest snapshot that sees the version kept last. Returns 1 if none older matter.
 */
static int take(struct collapse *collapse, const struct entry *entry,
		const struct fragment *fragment, uint64_t *viewer)
{
	const struct snapshot_list *snapshots = collapse->snapshots;
	uint64_t first = snapshot_list_first_seeing(snapshots, entry->seq);
	bool deleted = fragment && fragment_delete_seq(fragment, first) > entry->seq;
	struct entry *last = collapse->count > 0 ? &collapse->kept[collapse->count - 1] : NULL;
	int r = 0;

	if (!last || first != *viewer) {
		if (!deleted) {
			*viewer = first;
			r = keep(collapse, entry);
		}
	} else if (last->kind == ENTRY_MERGE) {
		/* Versions may be lost between the two, so the result is unknown. */
		if (entry->seq <= collapse->lost_seq ||
		    (fragment && entry->seq <= fragment->lost_seq &&
		     last->seq > fragment->lost_seq))
			r = deleted ? 0 : keep(collapse, entry);
		else if (deleted || entry->kind == ENTRY_DELETE)
			last->kind = ENTRY_INLINE;
		else
			r = fold(collapse, entry);
	}
	if (r < 0)
		return r;

	if (snapshots->count > 0 && first != snapshots->seqs[0])
		return 0;
	return deleted || collapse->kept[collapse->count - 1].kind != ENTRY_MERGE;
}

static int compare_newest_first(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	return (a->seq < b->seq) - (a->seq > b->seq);
}

static int collapse_unordered(struct collapse *collapse, const struct merger *merger,
			      const struct fragment *fragment)
{
	uint64_t viewer = 0;
	size_t count = 0;
	int r = 0;

	for (size_t i = 0; i < merger->ties && r == 0; i++) {
		struct cursor *cursor = merger->sources[i].cursor;

		do {
			if (ARRAY_RESERVE(collapse->sorted, collapse->sorted_capacity, count + 1) <
			    0)
				return -ENOMEM;
			collapse->sorted[count++] = cursor->entry;
		} while ((r = cursor->ops->older(cursor)) > 0);
	}
	qsort(collapse->sorted, count, sizeof(*collapse->sorted), compare_newest_first);

	for (size_t i = 0; i < count && r == 0; i++)
		if (i == 0 || collapse->sorted[i].seq != collapse->sorted[i - 1].seq)
			r = take(collapse, &collapse->sorted[i], fragment, &viewer);
	return MIN(r, 0);
}

int collapse_key(struct collapse *collapse, const struct merger *merger,
		 const struct fragment *fragment, uint64_t lost_seq)
{
	uint64_t viewer = 0, limit = collapse->drop_from ?: UINT64_MAX;

	collapse->count = 0;
	collapse->lost_seq = lost_seq;
	if (collapse->unordered)
		return collapse_unordered(collapse, merger, fragment);

	for (size_t i = 0; i < merger->ties; i++) {
		struct cursor *cursor = merger->sources[i].cursor;
		int r;

		do {
			/* A rebuild may keep two tables that hold the same version. */
			if (cursor->entry.seq >= limit)
				continue;

			limit = cursor->entry.seq;
			r = take(collapse, &cursor->entry, fragment, &viewer);
			if (r != 0)
				return r < 0 ? r : 0;
		} while ((r = cursor->ops->older(cursor)) > 0);
		if (r < 0)
			return r;
	}
	return 0;
}
