/*
 * Reads large values. A sweep takes many at once, in address order, and learns
 * only whether all are sound. If not, a second pass looks at each, down to the unit.
 */
#include "check/check.h"
#include "remote/fetch/tier.h"

#include <inttypes.h>

#define SPANS_MAX 16384
#define GROUP_SPANS_MAX 256
#define GROUP_BYTES (4 * MIB)
#define SOUND_MAX ((size_t)1 << 20)

static struct address_range *sound_slot(struct check *check, struct address_range range)
{
	return &check->sound[(range.start * UINT64_C(0x9e3779b97f4a7c15) >> 32) %
			     check->sound_count];
}

static bool is_sound(struct check *check, const struct span *span)
{
	struct address_range range = span_range(span);
	const struct address_range *slot = sound_slot(check, range);

	return slot->start == range.start && slot->end >= range.end;
}

static void note_sound(struct check *check, const struct span *span)
{
	*sound_slot(check, span_range(span)) = span_range(span);
}

static int prepare(struct check *check)
{
	check->gather.storage = check->db->context.storage;
	if (!check->sound) {
		check->sound_count = (size_t)MIN(check->total / KIB + 64, SOUND_MAX);
		check->sound = calloc(check->sound_count, sizeof(*check->sound));
	}
	return check->sound ? 0 : -ENOMEM;
}

/* Finds the span and, unless the check is quick, asks for it. `fault` says where it should be. */
static int request_span(struct check *check, const struct span *span, struct value_fault *fault)
{
	struct address_range range = span_range(span);
	struct value_location location;
	int r;

	if (!check_wants_segment(check, address_segment(range.start)))
		return 0;

	r = value_store_locate(check->db->values, range, &location);
	fault->file = (struct file_identity){ .kind = FILE_SEGMENT,
					      .number = address_segment(range.start) };
	fault->position = address_offset(range.start);
	fault->phrase = "cannot be found";
	if (r < 0)
		return r;

	fault->file = *store_file_identity(location.file);
	fault->position = location.position;
	if (location.position + (range.end - range.start) > store_file_size(location.file))
		r = -EUCLEAN;
	if (r < 0 || check->how.quick ||
	    (check->out_of_reach && tier_is_evicted(check->db->remote.tier, &fault->file))) {
		store_file_unref(location.file);
		return r;
	}
	fault->phrase = "is damaged";
	check->result.value_bytes += range.end - range.start;
	return gather_add_span(&check->gather, span, location, NULL);
}

/* `evicted` gets one of the files that were asked for and are. */
static int fetch_spans(struct check *check, const struct span *spans, size_t count,
		       struct value_fault *fault, struct file_identity *evicted)
{
	int r = 0, read;

	for (size_t i = 0; i < count && r == 0; i++) {
		r = request_span(check, &spans[i], fault);
		if (tier_is_evicted(check->db->remote.tier, &fault->file))
			*evicted = fault->file;
	}
	read = gather_run(&check->gather);
	return r ?: read;
}

/* One note stands for all evicted files, and none of them is tried again. */
static int give_up_on_evicted(struct check *check, const struct file_identity *file)
{
	struct lsm_problem note = { LSM_SEVERITY_NOTE, LSM_PROBLEM_EVICTED, .repairable = false };
	struct lsm_error cause = { "its remote gave no answer" };
	struct lsm_remote_status status = { 0 };

	line_is_up(tier_line(check->db->remote.tier), &cause);
	tier_report(check->db->remote.tier, &status);
	check->out_of_reach = true;
	check->result.unread_files = status.evicted_files;
	return check_report(
		check, file, note,
		"is evicted, not lost; the data of %" PRIu64 " such file%s is not checked: %s",
		status.evicted_files, status.evicted_files == 1 ? "" : "s", cause.message);
}

/* 1 if all of the spans are sound, else 0. */
static int read_spans(struct check *check, const struct span *spans, size_t count,
		      struct value_fault *fault)
{
	struct file_identity evicted = { 0 };
	int r = fetch_spans(check, spans, count, fault, &evicted);

	if (r == -EREMOTEIO && check->db->remote.tier && !check->out_of_reach) {
		r = give_up_on_evicted(check, &evicted);
		if (r < 0)
			return r;
		r = fetch_spans(check, spans, count, fault, &evicted);
	}
	if (r == -EIO)
		fault->phrase = "cannot be read";
	if (r < 0)
		return error_is_damage(r) ? 0 : r;

	for (size_t i = 0; i < count; i++)
		note_sound(check, &spans[i]);
	return 1;
}

/* ---- The sweep ---- */

struct sweep {
	struct check *check;
	unsigned tree;
	const struct file_identity *holder;
	bool suspect, tainted;
	struct buffer scratch;
};

static void sweep_release(struct sweep *sweep)
{
	buffer_release(&sweep->scratch);
}

static int compare_spans(const void *left, const void *right)
{
	const struct span *a = left, *b = right;

	if (a->address != b->address)
		return a->address < b->address ? -1 : 1;
	return (a->raw_size < b->raw_size) - (a->raw_size > b->raw_size);
}

static int read_waiting(struct sweep *sweep)
{
	struct check *check = sweep->check;
	struct span *spans = check->spans;
	size_t count = check->span_count;
	struct value_fault fault = { 0 };
	int r = 0;

	check->span_count = 0;
	if (count > 0)
		qsort(spans, count, sizeof(*spans), compare_spans);

	for (size_t next = 0; next < count && r >= 0;) {
		uint64_t bytes = 0;
		size_t taken = 0;

		for (; next < count && taken < GROUP_SPANS_MAX && bytes < GROUP_BYTES; next++) {
			bytes += span_range(&spans[next]).end - spans[next].address;
			if (!is_sound(check, &spans[next]) &&
			    (taken == 0 || spans[taken - 1].address != spans[next].address))
				spans[taken++] = spans[next];
		}
		r = read_spans(check, spans, taken, &fault);
		sweep->suspect |= r == 0;
		if (r >= 0)
			r = check_advance(check, check->how.quick ? 0 : bytes);
	}
	return r;
}

static int add_spans(struct sweep *sweep, const struct entry *entry)
{
	struct check *check = sweep->check;
	struct ref_reader reader;
	struct span span;
	int r = ref_reader_init(&reader, entry->value);

	while (r >= 0 && (r = ref_reader_next(&reader, &span)) > 0) {
		sweep->suspect |= span_is_lost(&span);
		if (span_is_lost(&span))
			continue;
		if (ARRAY_RESERVE(check->spans, check->span_capacity, check->span_count + 1) < 0)
			return -ENOMEM;

		check->spans[check->span_count++] = span;
		if (check->span_count == SPANS_MAX)
			r = read_waiting(sweep);
	}
	return r;
}

/* What does not decode is passed over: that is a fault of the table, and reported as one. */
static int for_each_ref(struct sweep *sweep, struct cursor *cursor,
			int (*fn)(struct sweep *sweep, const struct entry *entry))
{
	int r;

	for (r = cursor->ops->seek(cursor, slice_of(NULL, 0)); r > 0;
	     r = cursor->ops->next(cursor)) {
		do {
			uint64_t size;

			if (cursor->entry.kind == ENTRY_REF &&
			    ref_stored_size(cursor->entry.value, &size) == 0 &&
			    (r = fn(sweep, &cursor->entry)) < 0)
				return r;
		} while (cursor->ops->older(cursor) > 0);
	}
	return r == -EUCLEAN ? 0 : r;
}

static int report_fault(void *context, const struct value_fault *fault)
{
	struct sweep *sweep = context;
	struct lsm_problem problem = error_of(LSM_PROBLEM_VALUE, fault->position, fault->affected);

	sweep->tainted |= !fault->recorded;
	if (!fault->visible)
		return 0;
	if (!fault->recorded)
		return check_report(sweep->check, &fault->file, problem, "part of a value %s",
				    fault->phrase);

	problem = (struct lsm_problem){ LSM_SEVERITY_NOTE, LSM_PROBLEM_LOST,
					.affected = fault->affected };
	return check_report(sweep->check, sweep->holder, problem,
			    "records that part of a value was lost");
}

static int examine(struct sweep *sweep, const struct entry *entry)
{
	buffer_clear(&sweep->scratch);
	return check_value(sweep->check, sweep->tree, entry, report_fault, sweep, &sweep->scratch);
}

int check_values(struct check *check, struct cursor *cursor, unsigned tree,
		 const struct file_identity *holder)
{
	CLEANUP(sweep_release)
	struct sweep sweep = { .check = check, .tree = tree, .holder = holder };
	int r = prepare(check);

	if (r == 0)
		r = for_each_ref(&sweep, cursor, add_spans);
	if (r == 0)
		r = read_waiting(&sweep);
	if (r == 0 && sweep.suspect)
		r = for_each_ref(&sweep, cursor, examine);
	return r < 0 ? r : sweep.tainted;
}

/* ---- One value ---- */

struct reading {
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
static int is_seen(const struct reading *reading, const struct lsm_snapshot *snapshot)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	const struct entry *entry = reading->entry;
	int r = lsm_find(reading->check->db, snapshot, reading->fault.affected.tree,
			 entry->key.data, entry->key.size, &value);

	if (r <= 0)
		return r == -ENOMEM ? r : r < 0;
	return slice_equal(slice_of(value.internal.ref, value.internal.ref_size), entry->value);
}

static int is_seen_by_snapshots(const struct reading *reading)
{
	CLEANUP(freep) struct lsm_snapshot_info *list = NULL;
	size_t count = 0;
	int r = lsm_snapshot_list(reading->check->db, &list, &count);

	for (size_t i = 0; i < count && r == 0; i++) {
		struct lsm_snapshot *snapshot;

		if (list[i].sequence >= reading->entry->seq &&
		    (r = lsm_snapshot_open(reading->check->db, list[i].name, &snapshot, NULL)) >
			    0) {
			r = is_seen(reading, snapshot);
			lsm_snapshot_release(snapshot);
		}
	}
	return r;
}

static int end_fault(struct reading *reading)
{
	struct value_fault *fault = &reading->fault;
	struct span lost = span_lost((uint32_t)fault->affected.size);
	int r;

	if (fault->affected.size == 0)
		return 0;

	if (!reading->judged) {
		r = is_seen(reading, NULL);
		fault->affected.snapshot_only = r == 0;
		if (r == 0)
			r = is_seen_by_snapshots(reading);
		if (r < 0)
			return r;
		fault->visible = r;
		reading->judged = true;
	}
	span_encode(&lost, reading->out);
	r = reading->fn(reading->context, fault);
	fault->affected.size = 0;
	return r;
}

/* Neighbouring faults of one kind in one file are reported as one. */
static int add_fault(struct reading *reading, const struct value_fault *found, uint32_t length)
{
	struct value_fault *fault = &reading->fault;
	int r = 0;

	if (fault->recorded != found->recorded || fault->file.kind != found->file.kind ||
	    fault->file.number != found->file.number)
		r = end_fault(reading);
	if (fault->affected.size == 0) {
		fault->affected.offset = reading->offset;
		fault->recorded = found->recorded;
		fault->file = found->file;
		fault->position = found->position;
		fault->phrase = found->phrase;
	}
	fault->affected.size += length;
	reading->offset += length;
	return r;
}

/* Keeps the part [start, end) of the span, if that is not empty. */
static int keep_part(struct reading *reading, const struct span *span, uint32_t start, uint32_t end)
{
	struct span part;
	int r;

	if (start == end)
		return 0;

	r = end_fault(reading);
	part = span_cut(*span, start, end - start);
	span_encode(&part, reading->out);
	reading->offset += part.length;
	return r;
}

static int read_span(struct reading *reading, const struct span *span)
{
	struct value_fault found = { .recorded = span_is_lost(span) };
	uint32_t kept_from = 0, at = 0;
	int r;

	if (found.recorded)
		return add_fault(reading, &found, span->length);

	r = is_sound(reading->check, span) ? 1 : read_spans(reading->check, span, 1, &found);
	if (r != 0)
		return r < 0 ? r : keep_part(reading, span, 0, span->length);

	while (at < span->length && r >= 0) {
		uint32_t length = span->length - at;
		struct span unit;

		if (span->codec == LSM_CODEC_NONE)
			length = MIN(length, CHUNK_SIZE - (span->skip + at) % CHUNK_SIZE);
		unit = span_cut(*span, at, length);
		r = read_spans(reading->check, &unit, 1, &found);
		if (r == 0) {
			r = keep_part(reading, span, kept_from, at)
				    ?: add_fault(reading, &found, length);
			kept_from = at + length;
		}
		at += length;
	}
	return r < 0 ? r : keep_part(reading, span, kept_from, at);
}

int check_value(struct check *check, unsigned tree, const struct entry *entry, value_fault_fn fn,
		void *context, struct buffer *out)
{
	struct reading reading = {
		.check = check, .entry = entry, .fn = fn, .context = context, .out = out
	};
	struct ref_reader reader;
	struct span span;
	int r = prepare(check) ?: ref_reader_init(&reader, entry->value);

	if (r < 0)
		return r;

	reading.fault.affected = (struct lsm_affected){
		.kind = LSM_AFFECTS_VALUE,
		.tree = tree,
		.start = entry->key.data,
		.start_size = entry->key.size,
		.value_size = reader.size,
	};
	encode_varint(out, reader.size);
	while (r >= 0 && (r = ref_reader_next(&reader, &span)) > 0)
		r = read_span(&reading, &span);
	if (r == 0)
		r = end_fault(&reading);
	return r ?: buffer_status(out);
}
