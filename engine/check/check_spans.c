/* Reads spans of the log, and remembers which were sound. */
#include "check/check.h"
#include "remote/fetch/tier.h"

#include <inttypes.h>

#define SOUND_MAX ((size_t)1 << 20)

static struct address_range *sound_slot(struct check *check, struct address_range range)
{
	return &check->sound[(range.start * UINT64_C(0x9e3779b97f4a7c15) >> 32) %
			     check->sound_count];
}

bool check_knows_span(struct check *check, const struct span *span)
{
	struct address_range range = span_range(span);
	const struct address_range *slot = sound_slot(check, range);

	return slot->start == range.start && slot->end >= range.end;
}

static void note_sound(struct check *check, const struct span *span)
{
	*sound_slot(check, span_range(span)) = span_range(span);
}

int check_prepare_spans(struct check *check)
{
	check->gather.storage = db_env(check->db)->storage;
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

	r = value_store_locate(db_values(check->db), range, &location);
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
	    (check->out_of_reach && tier_is_evicted(remote_of(check->db)->tier, &fault->file))) {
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
		if (tier_is_evicted(remote_of(check->db)->tier, &fault->file))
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
	struct tier *tier = remote_of(check->db)->tier;
	uint64_t count = tier_evicted_files(tier);

	connection_is_up(tier_connection(tier), &cause);
	check->out_of_reach = true;
	check->result.unread_files = count;
	return check_report(check, file, note,
			    "is evicted, not lost; the data of %" PRIu64
			    " such file%s is not checked: %s",
			    count, count == 1 ? "" : "s", cause.message);
}

int check_read_spans(struct check *check, const struct span *spans, size_t count,
		     struct value_fault *fault)
{
	struct file_identity evicted = { 0 };
	int r = fetch_spans(check, spans, count, fault, &evicted);

	if (r == -EREMOTEIO && remote_of(check->db)->tier && !check->out_of_reach) {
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
