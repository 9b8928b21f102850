/* Keeps an iterator from passing over what it cannot read as if nothing were there. */
#include "read/iter.h"

static int add_damage(struct lsm_iter *iter, struct damage damage)
{
	struct key_range *range = &damage.range;

	for (size_t i = 0; i < iter->damage_count && !damage.recorded; i++)
		if (iter->damages[i].age == damage.age && iter->damages[i].seq >= damage.seq &&
		    slice_equal(iter->damages[i].range.start, range->start) &&
		    slice_equal(iter->damages[i].range.end, range->end))
			return 0;

	if (ARRAY_RESERVE(iter->damages, iter->damage_capacity, iter->damage_count + 1) < 0)
		return -ENOMEM;
	damage.memory = malloc(range->start.size + range->end.size + 1);
	if (!damage.memory)
		return -ENOMEM;

	slice_copy_to(range->start, damage.memory);
	range->start.data = damage.memory;
	slice_copy_to(range->end, (uint8_t *)damage.memory + range->start.size);
	range->end.data = range->start.data + range->start.size;
	iter->damages[iter->damage_count++] = damage;
	return 0;
}

int iter_note_damage(void *context, const struct table_damage *damage)
{
	const struct iter_source *source = context;
	const struct lsm_options *options = &source->iter->read_state->env->options;

	/* In a store that another process writes, a file that is gone is no damage. */
	if (damage->error != -EUCLEAN && damage->error != -EIO &&
	    (damage->error != -ESTALE || (options->unlocked && !options->salvage)))
		return damage->error;

	return add_damage(source->iter, (struct damage){ .range = { damage->start, damage->end },
							 .seq = damage->seq_max,
							 .age = source->age });
}

int iter_load_lost_ranges(struct iter_source *source)
{
	const struct run *run = &source->cursor.run.run;

	for (size_t i = 0; i < run->count; i++) {
		const struct fragments *fragments;
		struct table *table;
		int r;

		if (!(run->tables[i].handle->flags & TABLE_HAS_LOST))
			continue;

		/* The cursor reports a table that cannot be opened, unless it then can be. */
		r = table_handle_open(run->tables[i].handle, &table);
		if (error_is_damage(r))
			continue;
		if (r < 0)
			return r;

		fragments = table_fragments(table);
		for (const struct fragment *f = fragments->items;
		     r == 0 && f < fragments->items + fragments->count; f++)
			if (f->lost_seq > 0)
				r = add_damage(source->iter, (struct damage){ { f->start, f->end },
									      .seq = f->lost_seq,
									      .age = source->age,
									      .recorded = true });
		if (r < 0)
			return r;
	}
	return 0;
}

void iter_release_damage(struct lsm_iter *iter)
{
	for (size_t i = 0; i < iter->damage_count; i++)
		free(iter->damages[i].memory);
	free(iter->damages);
	buffer_release(&iter->reported_start);
	buffer_release(&iter->reported_end);
}

uint64_t iter_lost_seq(const struct lsm_iter *iter, struct slice key, size_t age)
{
	uint64_t seq = iter->losses ? loss_list_stale_seq(iter->losses, iter->resolver.tree, key,
							  iter->seq)
				    : 0;

	for (size_t i = 0; i < iter->damage_count; i++) {
		const struct damage *d = &iter->damages[i];

		if (d->age <= age && slice_compare(d->range.start, key) <= 0 &&
		    slice_compare(key, d->range.end) < 0)
			seq = MAX(seq, d->seq);
	}
	return seq;
}

struct finding {
	bool found, recorded;
	struct key_range hull;
};

/* Adds the parts of `range` that no later range tombstone has made moot. */
static int find_undeleted(struct lsm_iter *iter, const struct damage *damage,
			  struct key_range range, struct finding *finding)
{
	while (slice_compare(range.start, range.end) < 0) {
		struct key_range part = range;
		int r = iter_find_cover(iter, range.start);

		if (r < 0)
			return r;
		if (iter->cover.has_end && slice_compare(iter->cover.end, part.end) < 0)
			part.end = iter->cover.end;

		if (iter->cover.delete_seq <= damage->seq && iter->cover_age >= damage->age) {
			finding->hull =
				finding->found ? key_ranges_hull(finding->hull, part) : part;
			finding->recorded &= damage->recorded;
			finding->found = true;
		}
		range.start = part.end;
	}
	return 0;
}

/* The part of `damage` in [start, end). Both are copies, since finding a cover may add damage. */
static int find_between(struct lsm_iter *iter, struct damage damage, struct slice start,
			const struct slice *end, struct finding *finding)
{
	struct key_range range = damage.range;

	if (slice_compare(start, range.start) > 0)
		range.start = start;
	if (end && slice_compare(*end, range.end) < 0)
		range.end = *end;
	return find_undeleted(iter, &damage, range, finding);
}

static int find_in_loss(struct lsm_iter *iter, const struct loss *loss, struct slice start,
			const struct slice *end, struct finding *finding)
{
	int r = 0;

	if (loss->table.tree != iter->resolver.tree || !loss_affects(loss, iter->seq))
		return 0;

	for (size_t i = loss_search(loss, start); i < loss->range_count && r == 0; i++) {
		const struct lost_keys *lost = &loss->ranges[i];
		struct damage damage = { { lost->start, lost->end },
					 .seq = lost->seq_max,
					 .recorded = true };

		if (end && slice_compare(lost->start, *end) >= 0)
			break;
		if (loss_may_hold_prefix(loss, lost, iter->prefix))
			r = find_between(iter, damage, start, end, finding);
	}
	return r;
}

/* `end` is NULL for no bound. */
static int report_gap(struct lsm_iter *iter, struct slice start, const struct slice *end)
{
	struct finding finding = { .recorded = true };
	int r = 0;

	for (size_t i = 0; i < iter->damage_count && r == 0; i++)
		r = find_between(iter, iter->damages[i], start, end, &finding);
	for (size_t i = 0; iter->losses && i < iter->losses->count && r == 0; i++)
		r = find_in_loss(iter, iter->losses->items[i], start, end, &finding);
	if (r < 0 || !finding.found)
		return r;

	iter->reported_recorded = finding.recorded;
	r = buffer_assign(&iter->reported_start, finding.hull.start);
	if (r == 0)
		r = buffer_assign(&iter->reported_end, finding.hull.end);
	return r < 0 ? r : 1;
}

int iter_cross_gap(struct lsm_iter *iter, const struct slice *key)
{
	CLEANUP(buffer_release) struct buffer after = { 0 };
	struct slice frontier = buffer_slice(&iter->frontier);
	int found;

	if (key) {
		buffer_append(&after, *key);
		encode_u8(&after, 0);
		if (after.failed)
			return -ENOMEM;
	}

	if (iter->merger.reverse)
		found = report_gap(iter, key ? buffer_slice(&after) : iter->bounds.start,
				   iter->has_frontier ? &frontier : NULL);
	else
		found = report_gap(iter, frontier,
				   key || !iter->has_upper ? key : &iter->bounds.end);

	if (found >= 0 && key) {
		iter->has_frontier = true;
		if (buffer_assign(&iter->frontier,
				  iter->merger.reverse ? *key : buffer_slice(&after)) < 0)
			return -ENOMEM;
	}
	return found;
}

struct lsm_damage lsm_iter_damage(const struct lsm_iter *iter)
{
	return (struct lsm_damage){
		.start = iter->reported_start.data,
		.start_size = iter->reported_start.size,
		.end = iter->reported_end.data,
		.end_size = iter->reported_end.size,
		.recorded = iter->reported_recorded,
	};
}
