/* Iterators: the visible keys of one tree, merged from its memtables and runs. */
#include "read/iter.h"

static struct slice copy_key(uint8_t **memory, const void *key, size_t size)
{
	struct slice copy = slice_of(*memory, size);

	slice_copy_to(slice_of(key, size), *memory);
	*memory += size;
	return copy;
}

/* Returns the prefix. `memory` has room for both bounds and for the prefix twice. */
static struct slice set_bounds(struct lsm_iter *iter, const struct lsm_iter_options *options,
			       uint8_t *memory)
{
	struct slice prefix = { 0 }, end;
	uint8_t *successor;

	if (options->lower)
		iter->bounds.start = copy_key(&memory, options->lower, options->lower_size);
	if (options->upper)
		iter->bounds.end = copy_key(&memory, options->upper, options->upper_size);
	iter->has_upper = options->upper;
	if (!options->prefix)
		return prefix;

	prefix = copy_key(&memory, options->prefix, options->prefix_size);
	if (slice_compare(prefix, iter->bounds.start) > 0)
		iter->bounds.start = prefix;

	successor = memory;
	end = copy_key(&memory, options->prefix, options->prefix_size);
	while (end.size > 0 && ++successor[end.size - 1] == 0)
		end.size--;
	if (end.size > 0 && (!iter->has_upper || slice_compare(end, iter->bounds.end) < 0)) {
		iter->bounds.end = end;
		iter->has_upper = true;
	}
	return prefix;
}

static struct iter_source *add_source(struct lsm_iter *iter, const struct memtable *memtable)
{
	size_t age = iter->merger.count;
	struct iter_source *source = &iter->sources[age];

	source->iter = iter;
	source->age = age;
	source->memtable = memtable;
	merger_add(&iter->merger,
		   memtable ? &source->cursor.memtable.cursor : &source->cursor.run.cursor);
	return source;
}

static void add_memtable(struct lsm_iter *iter, const struct memtable *memtable)
{
	memtable_cursor_init(&add_source(iter, memtable)->cursor.memtable, memtable);
}

static int add_sources(struct lsm_iter *iter, unsigned tree, struct slice prefix, bool streaming)
{
	const struct tree_runs *runs = &iter->read_state->version->trees[tree];
	int r = 0;

	if (iter->overlay)
		add_memtable(iter, iter->overlay->trees[tree]);
	for (unsigned i = 0; i < iter->read_state->memtable_set_count; i++)
		add_memtable(iter, iter->read_state->memtable_sets[i]->trees[tree]);

	for (size_t i = 0; i < runs->count && r == 0; i++) {
		const struct run *run = &runs->runs[i];
		struct table_cursor_options options = { streaming, .on_damage = iter_note_damage };
		struct key_range range = iter->bounds;
		struct iter_source *source;
		struct run part;

		if (!iter->has_upper)
			range.end = run_range(run).end;
		part = run_overlap(run, range);
		if (part.count == 0)
			continue;

		options.context = source = add_source(iter, NULL);
		run_cursor_init(&source->cursor.run, &part, &options, prefix);
		source->cursor.run.snapshot = iter->seq;
		if (part.has_lost)
			r = iter_load_lost_ranges(source);
	}
	return r;
}

int iter_new(struct version_set *versions, unsigned tree, const struct lsm_iter_options *options,
	     struct iter_overlay overlay, struct lsm_iter **ret)
{
	size_t count, key_bytes;
	struct lsm_iter *iter;
	struct slice prefix;
	struct read_state *read_state;
	uint64_t seq;
	int r;

	if (tree >= version_set_env(versions)->tree_count ||
	    (options->snapshot && options->snapshot->versions != versions))
		return -EINVAL;
	if (CHECK_RESERVED(options, NULL) < 0)
		return -EINVAL;
	if (MAX(options->lower_size, options->upper_size) > LSM_KEY_MAX + 1 ||
	    options->prefix_size > LSM_KEY_MAX)
		return -ENAMETOOLONG;

	read_state = read_state_acquire(versions, &seq);
	count = (overlay.memtables != NULL) + read_state->memtable_set_count +
		read_state->version->trees[tree].count;
	key_bytes = options->lower_size + options->upper_size + 2 * options->prefix_size;
	iter = malloc(sizeof(*iter) +
		      count * (sizeof(struct iter_source) + sizeof(struct merger_source)) +
		      key_bytes);
	if (!iter) {
		read_state_unref(read_state);
		return -ENOMEM;
	}

	*iter = (struct lsm_iter){
		.read_state = read_state,
		.seq = options->snapshot ? options->snapshot->seq : seq,
		.sources = (void *)(iter + 1),
		.resolver = { .read_state = read_state, .tree = tree },
	};
	iter->newest_seq = overlay.memtables ? overlay.seq : iter->seq;
	if (overlay.memtables)
		iter->overlay = memtable_set_ref(overlay.memtables);
	iter->merger.sources = (void *)(iter->sources + count);
	prefix = set_bounds(iter, options, (uint8_t *)(iter->merger.sources + count));

	iter->prefix = prefix;
	if (read_state->version->losses.count > 0 &&
	    !(options->snapshot && options->snapshot->ignores_losses))
		iter->losses = &read_state->version->losses;

	r = add_sources(iter, tree, prefix, options->bypass_cache);
	if (r < 0) {
		lsm_iter_free(iter);
		return r;
	}
	*ret = iter;
	return 0;
}

int read_iter_new(struct version_set *versions, unsigned tree,
		  const struct lsm_iter_options *options, struct lsm_iter **ret)
{
	static const struct lsm_iter_options defaults;

	return iter_new(versions, tree, options ?: &defaults, (struct iter_overlay){ 0 }, ret);
}

void lsm_iter_free(struct lsm_iter *iter)
{
	if (!iter)
		return;

	merger_release_cursors(&iter->merger);
	if (iter->damages || iter->losses)
		iter_release_damage(iter);
	resolver_release(&iter->resolver);
	buffer_release(&iter->frontier);
	free(iter->value.internal.heap);
	memtable_set_unrefp(&iter->overlay);
	read_state_unref(iter->read_state);
	free(iter);
}

static uint64_t visible_seq(const struct lsm_iter *iter, size_t age)
{
	return age == 0 ? iter->newest_seq : iter->seq;
}

int iter_find_cover(struct lsm_iter *iter, struct slice key)
{
	struct cover all = { 0 };

	if (iter->has_cover && (!iter->cover.has_end || slice_compare(key, iter->cover.end) < 0) &&
	    slice_compare(iter->cover.start, key) <= 0)
		return 0;

	iter->has_cover = false;
	iter->cover_age = SIZE_MAX;
	/* The first delete is the newest, and hides all older sources. */
	for (size_t age = 0; age < iter->merger.count && all.delete_seq == 0; age++) {
		struct iter_source *source = &iter->sources[age];
		struct cover cover = { 0 };

		if (source->memtable) {
			cover = memtable_cover(source->memtable, key, visible_seq(iter, age));
		} else if (source->cursor.run.run.has_fragments) {
			int r = run_cursor_cover(&source->cursor.run, key, iter->seq, &cover);

			if (r < 0)
				return r;
		}
		cover_narrow(&all, &cover);
		all.delete_seq = cover.delete_seq;
		if (cover.delete_seq > 0)
			iter->cover_age = age;
	}
	iter->cover = all;
	iter->has_cover = true;
	return 0;
}

/* 1 if the key has a value. One that is unreadable counts as having none, in a damaged gap. */
static int resolve(struct lsm_iter *iter, struct slice key)
{
	uint64_t delete_seq = iter->cover.delete_seq;

	iter->resolver.merging = false;
	for (size_t i = 0; i < iter->merger.ties; i++) {
		struct cursor *cursor = iter->merger.sources[i].cursor;
		uint64_t visible = visible_seq(iter, iter->merger.sources[i].age);
		uint64_t hidden = delete_seq;
		int r = 0;

		if (iter_knows_damage(iter))
			hidden = MAX(hidden, iter_lost_seq(iter, key, iter->merger.sources[i].age));
		do {
			if (cursor->entry.seq > visible)
				continue;
			if (cursor->entry.seq <= hidden)
				break;

			r = resolver_feed(&iter->resolver, &cursor->entry);
			if (r != 0)
				return r < 0 ? r
					     : resolver_finish(&iter->resolver, &cursor->entry,
							       &iter->value);
		} while ((r = cursor->ops->older(cursor)) > 0);

		if (r < 0)
			return r;
		if (cursor->entry.seq <= MIN(hidden, visible))
			break;
	}
	if (iter_knows_damage(iter) && iter_lost_seq(iter, key, iter->cover_age) > delete_seq)
		return 0;
	return resolver_finish(&iter->resolver, NULL, &iter->value);
}

static bool in_bounds(const struct lsm_iter *iter, struct slice key)
{
	if (iter->merger.reverse)
		return slice_compare(key, iter->bounds.start) >= 0;
	return !iter->has_upper || slice_compare(key, iter->bounds.end) < 0;
}

static int pass_key(struct lsm_iter *iter)
{
	const struct cover *cover = &iter->cover;

	if (cover->delete_seq == 0)
		return merger_step(&iter->merger);
	return merger_skip(&iter->merger, iter->cover_age,
			   iter->merger.reverse ? cover->start : cover->end);
}

/* Goes on from a move of the merger, which returned `r`, to the first key with a value. */
static int arrive(struct lsm_iter *iter, int r)
{
	struct slice key = { 0 };
	int damaged;

	iter->state = ITER_NOWHERE;
	if (iter->value.internal.heap)
		free(TAKE(iter->value.internal.heap));

	for (; r > 0; r = pass_key(iter)) {
		key = merger_key(&iter->merger);
		if (!in_bounds(iter, key)) {
			r = 0;
			break;
		}
		r = iter_find_cover(iter, key);
		if (r == 0)
			r = resolve(iter, key);
		if (r != 0)
			break;
	}
	if (r < 0)
		return r;

	damaged = iter_knows_damage(iter) ? iter_cross_gap(iter, r > 0 ? &key : NULL) : 0;
	if (damaged < 0)
		return damaged;
	if (damaged) {
		iter->state = r > 0 ? ITER_BEFORE_KEY : ITER_BEFORE_END;
		return -EUCLEAN;
	}
	iter->state = r > 0 ? ITER_ON_KEY : ITER_NOWHERE;
	return r;
}

/* Seeks to the frontier. */
static int seek_frontier(struct lsm_iter *iter, bool reverse)
{
	struct slice key = buffer_slice(&iter->frontier);

	if (iter->frontier.failed)
		return arrive(iter, -ENOMEM);
	if (!reverse)
		return arrive(iter, merger_seek(&iter->merger, key));
	return arrive(iter, merger_seek_before(&iter->merger, iter->has_frontier ? &key : NULL));
}

static void set_frontier(struct lsm_iter *iter, struct slice key)
{
	buffer_clear(&iter->frontier);
	buffer_append(&iter->frontier, key);
	iter->has_frontier = true;
}

int lsm_iter_seek(struct lsm_iter *iter, const void *key, size_t key_size)
{
	struct slice wanted = slice_of(key, key_size);

	set_frontier(iter,
		     slice_compare(wanted, iter->bounds.start) > 0 ? wanted : iter->bounds.start);
	return seek_frontier(iter, false);
}

int lsm_iter_first(struct lsm_iter *iter)
{
	return lsm_iter_seek(iter, NULL, 0);
}

int lsm_iter_seek_before(struct lsm_iter *iter, const void *key, size_t key_size)
{
	struct slice wanted = slice_of(key, key_size);

	if (iter->has_upper && slice_compare(wanted, iter->bounds.end) > 0)
		wanted = iter->bounds.end;
	set_frontier(iter, wanted);
	return seek_frontier(iter, true);
}

int lsm_iter_last(struct lsm_iter *iter)
{
	set_frontier(iter, iter->bounds.end);
	iter->has_frontier = iter->has_upper;
	return seek_frontier(iter, true);
}

static int step(struct lsm_iter *iter, bool reverse)
{
	if (iter->state == ITER_ON_KEY && iter->merger.reverse == reverse)
		return arrive(iter, merger_step(&iter->merger));

	if (iter->state == ITER_ON_KEY) {
		set_frontier(iter, merger_key(&iter->merger));
		if (!reverse)
			encode_u8(&iter->frontier, 0);
		return seek_frontier(iter, reverse);
	}
	if (iter->state == ITER_NOWHERE || iter->merger.reverse != reverse)
		return -EINVAL;

	iter->state = iter->state == ITER_BEFORE_KEY ? ITER_ON_KEY : ITER_NOWHERE;
	return iter->state == ITER_ON_KEY;
}

int lsm_iter_next(struct lsm_iter *iter)
{
	return step(iter, false);
}

int lsm_iter_prev(struct lsm_iter *iter)
{
	return step(iter, true);
}

const void *lsm_iter_key(const struct lsm_iter *iter, size_t *size)
{
	struct slice key =
		iter->state == ITER_ON_KEY ? merger_key(&iter->merger) : slice_of(NULL, 0);

	*size = key.size;
	return key.data;
}

const struct lsm_value *lsm_iter_value(const struct lsm_iter *iter)
{
	return &iter->value;
}

int lsm_iter_load(struct lsm_iter *iter)
{
	return iter->state == ITER_ON_KEY ? value_load(&iter->value) : -EINVAL;
}
