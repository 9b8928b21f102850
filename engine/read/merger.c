#include "read/merger.h"

void merger_release_cursors(struct merger *merger)
{
	for (size_t i = 0; i < merger->count; i++)
		merger->sources[i].cursor->ops->release(merger->sources[i].cursor);
}

static int compare_keys(const struct merger *merger, const struct merger_source *a,
			const struct merger_source *b)
{
	int order = slice_compare(a->cursor->entry.key, b->cursor->entry.key);

	return merger->reverse ? -order : order;
}

/*
 * Puts the source at `at`, which has moved with the result `r`, in its place
 * among the sorted ones after it. There are few, and one tends to stay ahead, so
 * this beats a heap. Returns true if it is known to stay, strictly before the next.
 */
static bool settle(struct merger *merger, size_t at, int r)
{
	struct merger_source *sources = merger->sources, moved = sources[at];
	size_t from = at;
	int order = -1;

	for (; at + 1 < merger->live; at++) {
		if (r > 0) {
			order = compare_keys(merger, &moved, &sources[at + 1]);
			if (order < 0 || (order == 0 && moved.age < sources[at + 1].age))
				break;
		}
		sources[at] = sources[at + 1];
	}
	sources[at] = moved;
	merger->live -= r <= 0;
	return r > 0 && at == from && order < 0;
}

static int count_ties(struct merger *merger)
{
	merger->ties = merger->live > 0;
	while (merger->ties < merger->live &&
	       compare_keys(merger, &merger->sources[0], &merger->sources[merger->ties]) == 0)
		merger->ties++;
	return merger->live > 0;
}

static int seek_one(const struct merger *merger, struct cursor *cursor, const struct slice *key)
{
	return merger->reverse ? cursor->ops->seek_before(cursor, key)
			       : cursor->ops->seek(cursor, *key);
}

static int seek_all(struct merger *merger, const struct slice *key)
{
	merger->live = merger->count;
	for (size_t at = merger->count; at-- > 0;) {
		int r = seek_one(merger, merger->sources[at].cursor, key);

		if (r < 0)
			return r;
		settle(merger, at, r);
	}
	return count_ties(merger);
}

int merger_seek(struct merger *merger, struct slice key)
{
	merger->reverse = false;
	return seek_all(merger, &key);
}

int merger_seek_before(struct merger *merger, const struct slice *key)
{
	merger->reverse = true;
	return seek_all(merger, key);
}

int merger_skip(struct merger *merger, size_t age, struct slice bound)
{
	bool alone = false;

	for (size_t at = merger->ties; at-- > 0;) {
		struct cursor *cursor = merger->sources[at].cursor;
		int r;

		if (merger->sources[at].age > age)
			r = seek_one(merger, cursor, &bound);
		else
			r = merger->reverse ? cursor->ops->prev(cursor) : cursor->ops->next(cursor);
		if (r < 0)
			return r;
		alone = settle(merger, at, r);
	}
	merger->ties = 1;
	return alone ? 1 : count_ties(merger);
}

int merger_step(struct merger *merger)
{
	return merger_skip(merger, SIZE_MAX, slice_of(NULL, 0));
}
