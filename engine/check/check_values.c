/*
 * Reads large values. A sweep takes many at once, in address order, and learns
 * only whether all are sound. If not, a second pass looks at each, down to the unit.
 */
#include "check/check.h"

#define SPANS_MAX 16384
#define GROUP_SPANS_MAX 256
#define GROUP_BYTES (4 * MIB)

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

int compare_spans(const void *left, const void *right)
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
			if (!check_knows_span(check, &spans[next]) &&
			    (taken == 0 || spans[taken - 1].address != spans[next].address))
				spans[taken++] = spans[next];
		}
		r = check_read_spans(check, spans, taken, &fault);
		sweep->suspect |= r == 0;
		if (r >= 0)
			r = check_advance(check, check->how.quick ? 0 : bytes);
	}
	return r;
}

static int add_spans(void *context, const struct entry *entry)
{
	struct sweep *sweep = context;
	struct check *check = sweep->check;
	struct ref_reader reader;
	struct span span;
	int r = ref_reader_init(&reader, entry->value);

	while (r >= 0 && (r = ref_reader_next(&reader, &span)) > 0) {
		sweep->suspect |= span_is_lost(&span);
		if (span_is_lost(&span) ||
		    !check_wants_segment(check, address_segment(span.address)))
			continue;
		if (ARRAY_RESERVE(check->spans, check->span_capacity, check->span_count + 1) < 0)
			return -ENOMEM;

		check->spans[check->span_count++] = span;
		if (check->span_count == SPANS_MAX)
			r = read_waiting(sweep);
	}
	return r;
}

int check_each_ref(struct cursor *cursor, int (*fn)(void *context, const struct entry *entry),
		   void *context)
{
	int r;

	for (r = cursor->ops->seek(cursor, slice_of(NULL, 0)); r > 0;
	     r = cursor->ops->next(cursor)) {
		do {
			uint64_t size;

			if (cursor->entry.kind == ENTRY_REF &&
			    ref_stored_size(cursor->entry.value, &size) == 0 &&
			    (r = fn(context, &cursor->entry)) < 0)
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

static int examine(void *context, const struct entry *entry)
{
	struct sweep *sweep = context;

	buffer_clear(&sweep->scratch);
	return check_value(sweep->check, sweep->tree, entry, report_fault, sweep, &sweep->scratch);
}

int check_values(struct check *check, struct cursor *cursor, unsigned tree,
		 const struct file_identity *holder)
{
	CLEANUP(sweep_release)
	struct sweep sweep = { .check = check, .tree = tree, .holder = holder };
	int r = check_prepare_spans(check);

	if (r == 0)
		r = check_each_ref(cursor, add_spans, &sweep);
	if (r == 0)
		r = read_waiting(&sweep);
	if (r == 0 && sweep.suspect)
		r = check_each_ref(cursor, examine, &sweep);
	return r < 0 ? r : sweep.tainted;
}

int check_memtable_values(struct check *check, const struct memtable_set *memtables)
{
	struct file_identity file = { .kind = FILE_SEGMENT, .number = memtables->first_segment };
	int r = 0;

	for (unsigned tree = 0; tree < memtables->tree_count && r >= 0; tree++) {
		struct memtable_cursor cursor;

		memtable_cursor_init(&cursor, memtables->trees[tree]);
		r = check_values(check, &cursor.cursor, tree, &file);
		check->log_tainted |= r > 0;
	}
	return MIN(r, 0);
}
