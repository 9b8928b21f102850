/* Finds the faults of one large value, down to the unit. */
#include "check/check.h"

struct value_walk {
	struct check *check;
	const struct entry *entry;
	value_fault_fn fn;
	void *context;
	struct buffer *out;
	uint64_t offset;          /* in the value, of the next piece */
	bool judged;              /* whether it is visible */
	struct value_fault fault; /* pending, unless its size is 0 */
};

/* A lookup that fails proves nothing, so the version counts as visible. */
static int is_seen(const struct value_walk *walk, const struct lsm_snapshot *snapshot)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	const struct entry *entry = walk->entry;
	int r = lsm_find(walk->check->db, snapshot, walk->fault.affected.tree, entry->key.data,
			 entry->key.size, &value);

	if (r <= 0)
		return r == -ENOMEM ? r : r < 0;
	return slice_equal(slice_of(value.internal.ref, value.internal.ref_size), entry->value);
}

static int is_seen_by_snapshots(const struct value_walk *walk)
{
	CLEANUP(freep) struct lsm_snapshot_info *list = NULL;
	size_t count = 0;
	int r = lsm_snapshot_list(walk->check->db, &list, &count);

	for (size_t i = 0; i < count && r == 0; i++) {
		struct lsm_snapshot *snapshot;

		if (list[i].sequence >= walk->entry->seq &&
		    (r = lsm_snapshot_open(walk->check->db, list[i].name, &snapshot, NULL)) > 0) {
			r = is_seen(walk, snapshot);
			lsm_snapshot_release(snapshot);
		}
	}
	return r;
}

static int end_fault(struct value_walk *walk)
{
	struct value_fault *fault = &walk->fault;
	struct span lost = span_lost((uint32_t)fault->affected.size);
	int r;

	if (fault->affected.size == 0)
		return 0;

	if (!walk->judged) {
		r = is_seen(walk, NULL);
		fault->affected.snapshot_only = r == 0;
		if (r == 0)
			r = is_seen_by_snapshots(walk);
		if (r < 0)
			return r;
		fault->visible = r;
		walk->judged = true;
	}
	span_encode(&lost, walk->out);
	r = walk->fn(walk->context, fault);
	fault->affected.size = 0;
	return r;
}

/* Neighbouring faults of one kind in one file are reported as one. */
static int add_fault(struct value_walk *walk, const struct value_fault *found, uint32_t length)
{
	struct value_fault *fault = &walk->fault;
	int r = 0;

	if (fault->recorded != found->recorded || fault->file.kind != found->file.kind ||
	    fault->file.number != found->file.number)
		r = end_fault(walk);
	if (fault->affected.size == 0) {
		fault->affected.offset = walk->offset;
		fault->recorded = found->recorded;
		fault->file = found->file;
		fault->position = found->position;
		fault->phrase = found->phrase;
	}
	fault->affected.size += length;
	walk->offset += length;
	return r;
}

/* Keeps the part [start, end) of the span, if that is not empty. */
static int keep_part(struct value_walk *walk, const struct span *span, uint32_t start, uint32_t end)
{
	struct span part;
	int r;

	if (start == end)
		return 0;

	r = end_fault(walk);
	part = span_cut(*span, start, end - start);
	span_encode(&part, walk->out);
	walk->offset += part.length;
	return r;
}

static int read_span(struct value_walk *walk, const struct span *span)
{
	struct value_fault found = { .recorded = span_is_lost(span) };
	uint32_t kept_from = 0, at = 0;
	int r;

	if (found.recorded)
		return add_fault(walk, &found, span->length);

	r = check_knows_span(walk->check, span) ? 1
						: check_read_spans(walk->check, span, 1, &found);
	if (r != 0)
		return r < 0 ? r : keep_part(walk, span, 0, span->length);

	while (at < span->length && r >= 0) {
		uint32_t length = span->length - at;
		struct span unit;

		if (span->codec == LSM_CODEC_NONE)
			length = MIN(length, CHUNK_SIZE - (span->skip + at) % CHUNK_SIZE);
		unit = span_cut(*span, at, length);
		r = check_read_spans(walk->check, &unit, 1, &found);
		if (r == 0) {
			r = keep_part(walk, span, kept_from, at) ?: add_fault(walk, &found, length);
			kept_from = at + length;
		}
		at += length;
	}
	return r < 0 ? r : keep_part(walk, span, kept_from, at);
}

int check_value(struct check *check, unsigned tree, const struct entry *entry, value_fault_fn fn,
		void *context, struct buffer *out)
{
	struct value_walk walk = {
		.check = check, .entry = entry, .fn = fn, .context = context, .out = out
	};
	struct ref_reader reader;
	struct span span;
	int r = check_prepare_spans(check) ?: ref_reader_init(&reader, entry->value);

	if (r != 0)
		return r;

	walk.fault.affected = (struct lsm_affected){
		.kind = LSM_AFFECTS_VALUE,
		.tree = tree,
		.start = entry->key.data,
		.start_size = entry->key.size,
		.value_size = reader.size,
	};
	encode_varint(out, reader.size);
	while (r >= 0 && (r = ref_reader_next(&reader, &span)) > 0)
		r = read_span(&walk, &span);
	if (r == 0)
		r = end_fault(&walk);
	return r ?: buffer_status(out);
}
