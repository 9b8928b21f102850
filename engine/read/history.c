/*
 * A moment is a named snapshot or, after the last of them, the present. A version
 * is seen from the first moment that is not older, until the next version or a
 * range tombstone is. So each is placed by binary searches, and no moment is visited.
 */
#include "lsm_history.h"
#include "read/merger.h"
#include "read/resolver.h"
#include "read/run_cursor.h"

struct lifetime {
	struct lsm_value value; /* owns `internal.heap`, and borrows the rest */
	size_t first, end;
};

struct lsm_history {
	struct read_state *read_state;
	unsigned tree;
	uint64_t present_seq;
	struct lsm_snapshot_info *snapshots;
	size_t snapshot_count;

	struct memtable_cursor memtables[MEMTABLE_SETS_MAX];
	struct run_cursor *runs;
	size_t run_count;
	struct merger merger;
	bool started;

	/* Of the merger's key. */
	struct entry *versions; /* newest first */
	size_t version_count, version_capacity;
	struct lifetime *lifetimes; /* oldest first */
	size_t lifetime_count, lifetime_capacity, next_lifetime;
};

static void drop_lifetimes(struct lsm_history *history)
{
	while (history->lifetime_count > 0)
		free(history->lifetimes[--history->lifetime_count].value.internal.heap);
	history->next_lifetime = 0;
}

void lsm_history_free(struct lsm_history *history)
{
	if (!history)
		return;

	drop_lifetimes(history);
	merger_release_cursors(&history->merger);
	free(history->lifetimes);
	free(history->versions);
	free(history->merger.sources);
	free(history->runs);
	free(history->snapshots);
	read_state_unrefp(&history->read_state);
	free(history);
}
DEFINE_CLEANUP(struct lsm_history, lsm_history_free)

static int add_sources(struct lsm_history *history)
{
	const struct table_cursor_options options = { .streaming = true };
	const struct read_state *read_state = history->read_state;
	const struct tree_runs *runs = &read_state->version->trees[history->tree];
	struct merger *merger = &history->merger;

	if (read_state->version->losses.count > 0)
		return -EUCLEAN;

	history->runs = calloc(runs->count + 1, sizeof(*history->runs));
	merger->sources = calloc(MEMTABLE_SETS_MAX + runs->count, sizeof(*merger->sources));
	if (!history->runs || !merger->sources)
		return -ENOMEM;

	for (unsigned age = 0; age < read_state->memtable_set_count; age++) {
		struct memtable_cursor *memtable = &history->memtables[age];

		memtable_cursor_init(memtable,
				     read_state->memtable_sets[age]->trees[history->tree]);
		merger_add(merger, &memtable->cursor);
	}
	for (size_t i = 0; i < runs->count; i++) {
		if (runs->runs[i].has_lost)
			return -EUCLEAN;

		run_cursor_init(&history->runs[history->run_count++], &runs->runs[i], &options,
				slice_of(NULL, 0));
		merger_add(merger, &history->runs[i].cursor);
	}
	return 0;
}

int read_history_new(struct version_set *versions, unsigned tree, struct lsm_history **ret)
{
	CLEANUP(lsm_history_freep) struct lsm_history *history = NULL;
	int r;

	if (tree >= version_set_env(versions)->tree_count)
		return -EINVAL;

	history = calloc(1, sizeof(*history));
	if (!history)
		return -ENOMEM;

	/* The read state first: it holds all that a listed snapshot sees, unless that is newer. */
	history->tree = tree;
	history->read_state = read_state_acquire(versions, &history->present_seq);
	r = snapshots_list_named(versions, &history->snapshots, &history->snapshot_count);
	if (r < 0)
		return r;
	while (history->snapshot_count > 0 &&
	       history->snapshots[history->snapshot_count - 1].sequence > history->present_seq)
		history->snapshot_count--;

	r = add_sources(history);
	if (r == 0)
		*ret = TAKE(history);
	return r;
}

const struct lsm_snapshot_info *lsm_history_snapshots(const struct lsm_history *history,
						      size_t *count)
{
	*count = history->snapshot_count;
	return history->snapshots;
}

static uint64_t moment_seq(const struct lsm_history *history, size_t moment)
{
	return moment < history->snapshot_count ? history->snapshots[moment].sequence
						: history->present_seq;
}

/* `seq` is not past the present. */
static size_t first_moment_seeing(const struct lsm_history *history, uint64_t seq)
{
	size_t low = 0, high = history->snapshot_count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (history->snapshots[middle].sequence < seq)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* 1 if a reader at `seq` sees a range tombstone over the version, 0 or -errno. */
static int is_deleted(struct lsm_history *history, const struct entry *version, uint64_t seq)
{
	struct slice key = merger_key(&history->merger);

	for (unsigned age = 0; age < history->read_state->memtable_set_count; age++)
		if (memtable_cover(history->memtables[age].memtable, key, seq).delete_seq >
		    version->seq)
			return 1;

	for (size_t i = 0; i < history->run_count; i++) {
		struct cover cover = { 0 };
		int r = history->runs[i].run.has_fragments
				? run_cursor_cover(&history->runs[i], key, seq, &cover)
				: 0;

		if (r < 0 || cover.delete_seq > version->seq)
			return r < 0 ? r : 1;
	}
	return 0;
}

/* Ends the lifetime at the first moment that sees a range tombstone over the version. */
static int apply_range_deletes(struct lsm_history *history, const struct entry *version,
			       struct lifetime *lifetime)
{
	size_t low = lifetime->first;

	/* The last moment is tried first, since most versions meet no delete. */
	for (size_t probe = lifetime->end - 1; low < lifetime->end;
	     probe = low + (lifetime->end - low) / 2) {
		int r = is_deleted(history, version, moment_seq(history, probe));

		if (r < 0)
			return r;
		if (r > 0)
			lifetime->end = probe;
		else
			low = probe + 1;
	}
	return 0;
}

bool lsm_value_same(const struct lsm_value *a, const struct lsm_value *b)
{
	if (a->size != b->size)
		return false;
	if (a->data && b->data)
		return slice_equal(slice_of(a->data, a->size), slice_of(b->data, b->size));
	return slice_equal(value_ref_of(a), value_ref_of(b));
}

/* `version` is a whole value. With `transient`, its bytes are copied if they are needed. */
static int add_lifetime(struct lsm_history *history, const struct entry *version, size_t end,
			bool transient)
{
	struct resolver plain = { .read_state = history->read_state, .tree = history->tree };
	struct lifetime new = { .first = first_moment_seeing(history, version->seq), .end = end };
	size_t count = history->lifetime_count;
	int r = apply_range_deletes(history, version, &new);

	if (r < 0 || new.first >= new.end)
		return r;

	r = resolver_finish(&plain, version, &new.value);
	if (r < 0)
		return r;

	if (count > 0 && history->lifetimes[count - 1].end == new.first &&
	    lsm_value_same(&history->lifetimes[count - 1].value, &new.value)) {
		history->lifetimes[count - 1].end = new.end;
		return 0;
	}

	if (ARRAY_RESERVE(history->lifetimes, history->lifetime_capacity, count + 1) < 0)
		return -ENOMEM;
	if (transient) {
		new.value.data = new.value.internal.heap = malloc(version->value.size + 1);
		if (!new.value.data)
			return -ENOMEM;
		slice_copy_to(version->value, new.value.internal.heap);
	}
	history->lifetimes[history->lifetime_count++] = new;
	return 0;
}

/* Turns an operand into a whole value, whose bytes are in `merged`. Those of `older` may be too. */
static int apply_operand(struct lsm_history *history, struct entry *operand,
			 const struct entry *older, struct buffer *merged)
{
	CLEANUP(resolver_release)
	struct resolver resolver = { .read_state = history->read_state, .tree = history->tree };
	int r = resolver_feed(&resolver, operand);

	if (r == 0 && older)
		r = is_deleted(history, older, operand->seq);
	if (r == 0 && older)
		r = resolver_feed(&resolver, older);
	if (r >= 0)
		r = buffer_assign(merged, buffer_slice(&resolver.merged));

	operand->kind = ENTRY_INLINE;
	operand->value = buffer_slice(merged);
	return r;
}

static int collect_versions(struct lsm_history *history)
{
	int r = 0;

	history->version_count = 0;
	for (size_t i = 0; i < history->merger.ties && r == 0; i++) {
		struct cursor *cursor = history->merger.sources[i].cursor;

		do {
			if (ARRAY_RESERVE(history->versions, history->version_capacity,
					  history->version_count + 1) < 0)
				return -ENOMEM;
			if (cursor->entry.seq <= history->present_seq)
				history->versions[history->version_count++] = cursor->entry;
		} while ((r = cursor->ops->older(cursor)) > 0);
	}
	return r;
}

static int find_lifetimes(struct lsm_history *history)
{
	CLEANUP(buffer_release) struct buffer merged = { 0 };
	int r = collect_versions(history);

	for (size_t i = history->version_count; i-- > 0 && r == 0;) {
		struct entry *version = &history->versions[i];
		bool is_operand = version->kind == ENTRY_MERGE;
		size_t end = i > 0 ? first_moment_seeing(history, version[-1].seq)
				   : history->snapshot_count + 1;

		if (is_operand)
			r = apply_operand(history, version,
					  i + 1 < history->version_count ? &version[1] : NULL,
					  &merged);
		if (r == 0 && version->kind != ENTRY_DELETE)
			r = add_lifetime(history, version, end, is_operand);
	}
	return r;
}

int lsm_history_next(struct lsm_history *history, struct lsm_lifetime *ret)
{
	const struct lifetime *lifetime;
	struct slice key;

	while (history->next_lifetime == history->lifetime_count) {
		int r = history->started ? merger_step(&history->merger)
					 : merger_seek(&history->merger, slice_of(NULL, 0));

		history->started = true;
		drop_lifetimes(history);
		if (r <= 0)
			return r;

		r = find_lifetimes(history);
		if (r < 0)
			return r;
	}

	lifetime = &history->lifetimes[history->next_lifetime++];
	key = merger_key(&history->merger);
	*ret = (struct lsm_lifetime){ key.data, key.size, &lifetime->value, lifetime->first,
				      lifetime->end };
	return 1;
}
