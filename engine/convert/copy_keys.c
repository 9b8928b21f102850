/* Turns the lifetimes of each key's values into versions, and those into one sorted run. */
#include "compaction/output.h"
#include "convert/pieces.h"

struct key_copier {
	struct conversion *conversion;
	struct piece_map map;
	struct output output;

	/* Of the key at hand, oldest first. Their values have only sizes, until it is complete. */
	struct buffer key, values;
	struct entry *versions;
	size_t count, capacity;
	size_t end; /* the first moment that none of them is seen by */
};

static void key_copier_release(struct key_copier *copier)
{
	piece_map_close(&copier->map);
	output_release(&copier->output);
	buffer_release(&copier->key);
	buffer_release(&copier->values);
	free(copier->versions);
}

static int add_version(struct key_copier *copier, size_t moment, enum entry_kind kind, size_t size)
{
	const struct pin *pin = &copier->conversion->pin;

	if (ARRAY_RESERVE(copier->versions, copier->capacity, copier->count + 1) < 0)
		return -ENOMEM;

	copier->versions[copier->count++] = (struct entry){
		.key = buffer_slice(&copier->key),
		.value.size = size,
		.seq = moment < pin->snapshot_count ? pin->snapshots[moment].sequence
						    : pin->stamp.seq,
		.kind = kind,
	};
	return 0;
}

/* Adds a tombstone, if the last value does not last until `moment`. */
static int end_before(struct key_copier *copier, size_t moment)
{
	return copier->count > 0 && copier->end < moment
		       ? add_version(copier, copier->end, ENTRY_DELETE, 0)
		       : 0;
}

static int write_key(struct key_copier *copier)
{
	struct decoder values = { .rest = buffer_slice(&copier->values) };
	const struct fragment *fragment;
	struct entry *versions;
	size_t count;
	int r = end_before(copier, copier->conversion->pin.snapshot_count + 1);

	if (r < 0 || copier->count == 0)
		return r;

	versions = copier->versions;
	count = copier->count;
	copier->count = 0;
	for (size_t i = 0; i < count; i++)
		versions[i].value = decode_raw(&values, versions[i].value.size);
	for (size_t i = 0; i < count / 2; i++) {
		struct entry older = versions[i];

		versions[i] = versions[count - 1 - i];
		versions[count - 1 - i] = older;
	}

	r = output_advance(&copier->output, versions[0].key, &fragment)
		    ?: output_add(&copier->output, versions, count);
	buffer_clear(&copier->values);
	return r;
}

static int add_lifetime(struct key_copier *copier, const struct lsm_lifetime *lifetime)
{
	struct slice key = slice_of(lifetime->key, lifetime->key_size);
	struct slice ref = value_ref(lifetime->value);
	size_t start;
	int r;

	if (copier->count > 0 && slice_equal(key, buffer_slice(&copier->key)))
		r = end_before(copier, lifetime->first);
	else
		r = write_key(copier) ?: buffer_assign(&copier->key, key);
	if (r < 0)
		return r;

	start = copier->values.size;
	if (ref.size > 0)
		r = piece_map_translate(&copier->map, ref, &copier->values);
	else
		buffer_append(&copier->values, value_as_stored(lifetime->value));
	copier->end = lifetime->end;
	if (r != 0 || copier->values.failed)
		return r ?: -ENOMEM;
	return add_version(copier, lifetime->first, ref.size > 0 ? ENTRY_REF : ENTRY_INLINE,
			   copier->values.size - start);
}

static int copy_tree(struct conversion *c, struct merge_job *job)
{
	static const struct fragments none;
	CLEANUP(key_copier_release)
	struct key_copier copier = { c, .output = { .job = job, .fragments = &none } };
	CLEANUP(lsm_history_freep) struct lsm_history *history = NULL;
	struct lsm_lifetime lifetime;
	int r = piece_map_open(&copier.map, c->stage)
			?: lsm_history_new(c->source, job->tree, &history);

	while (r >= 0 && (r = conversion_next(c, history, &lifetime)) > 0)
		r = add_lifetime(&copier, &lifetime);
	return r ?: write_key(&copier) ?: output_finish(&copier.output);
}

int copy_keys(struct conversion *c, uint64_t replay_segment)
{
	static const struct snapshot_list none;
	struct merge_job *job = &c->tables;
	int r = 0;

	*job = (struct merge_job){
		.env = c->destination.env,
		.snapshots = &none,
		.placement = { .level = LSM_LEVELS - 1 },
		.replay_segment = replay_segment,
		/* The destination removes its files itself, in an order that is safe. */
		.committed = true,
	};
	for (; job->tree < lsm_tree_count(c->source) && r == 0; job->tree++)
		r = copy_tree(c, job);
	return r;
}
