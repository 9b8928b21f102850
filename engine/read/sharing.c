/* What the reference of a value tells, without its bytes. */
#include "format/value_ref.h"
#include "lsm_share.h"
#include "read/resolver.h"

static bool span_is_local(const struct read_state *state, const struct span *span)
{
	const struct remote_hooks *remote = &state->env->remote;
	struct value_location location;
	bool evicted;

	if (span_is_lost(span) ||
	    value_store_locate(state->values, span_range(span), &location) < 0)
		return false;

	evicted = remote->is_evicted(remote->context, store_file_identity(location.file));
	store_file_unref(location.file);
	return !evicted;
}

enum lsm_value_place lsm_value_place(const struct lsm_value *value)
{
	struct ref_reader reader;
	struct span span;
	int r;

	if (value->internal.ref_size == 0)
		return LSM_VALUE_INLINE;

	r = ref_reader_init(&reader, value_ref_of(value));
	while (r >= 0 && (r = ref_reader_next(&reader, &span)) > 0)
		if (!span_is_local(value->internal.view, &span))
			return LSM_VALUE_AWAY;
	return r < 0 ? LSM_VALUE_AWAY : LSM_VALUE_LOCAL;
}

static bool cut(const struct lsm_value *value, size_t offset, size_t size, struct buffer *out)
{
	return value->internal.ref_size > 0 && ref_cut(value_ref_of(value), offset, size, out) == 0;
}

/* Lost spans look alike, whatever they held. */
static bool has_lost_span(struct slice ref)
{
	struct ref_reader reader;
	struct span span;
	int r = ref_reader_init(&reader, ref);

	while (r >= 0 && (r = ref_reader_next(&reader, &span)) > 0)
		if (span_is_lost(&span))
			return true;
	return r < 0;
}

bool lsm_values_share(const struct lsm_value *a, size_t a_offset, const struct lsm_value *b,
		      size_t b_offset, size_t size)
{
	CLEANUP(buffer_release) struct buffer left = { 0 };
	CLEANUP(buffer_release) struct buffer right = { 0 };

	return size > 0 && cut(a, a_offset, size, &left) && cut(b, b_offset, size, &right) &&
	       slice_equal(buffer_slice(&left), buffer_slice(&right)) &&
	       !has_lost_span(buffer_slice(&left));
}

int lsm_value_ranges(const struct lsm_value *value,
		     int (*take)(void *context, uint64_t start, uint64_t end), void *context)
{
	struct ref_reader reader;
	struct span span;
	int r;

	if (value->internal.ref_size == 0)
		return 0;

	r = ref_reader_init(&reader, value_ref_of(value));
	while (r >= 0 && (r = ref_reader_next(&reader, &span)) > 0)
		if (!span_is_lost(&span))
			r = take(context, span_range(&span).start, span_range(&span).end);
	return r < 0 ? r : 1;
}
