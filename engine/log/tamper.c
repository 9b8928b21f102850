#include "log/tamper.h"

#include "log/log_private.h"

/* An append gives a cut file its length back, with zeros in place of what was cut off. */
static bool is_blank_before(const struct segment *segment, uint64_t offset)
{
	uint64_t word = 0;

	return file_read(segment->file, offset - sizeof(word), &word, sizeof(word)) == 0 &&
	       word == 0;
}

static bool has_lost_name(const struct log *log, const struct segment *segment)
{
	return storage_check_in_place(log->env->storage,
				      file_name_of(FILE_SEGMENT, segment->number).text,
				      segment->file) == -ESTALE;
}

void tamper_check(struct log *log, const struct segment *segment, bool is_last)
{
	struct landmarks landmarks = segment->syncing_landmarks;
	uint64_t size = 0;
	bool lost_end = (file_size(segment->file, &size) == 0 && size < segment->syncing_size) ||
			(!is_last && has_lost_name(log, segment));

	if (!lost_end && !is_blank_before(segment, landmarks.marker))
		return;

	if (landmarks.frames > 0 && (lost_end || is_blank_before(segment, landmarks.frames)))
		log->lost_values = true;
	if (segment->number <= log->tampered_segment)
		return;

	env_warn(log->env,
		 "%s was cut short or deleted while in use; its keys are saved from memory, and a "
		 "scrub names any large values that are lost",
		 file_name_of(FILE_SEGMENT, segment->number).text);
	log->tampered_segment = segment->number;
}

uint64_t log_tampered_segment(const struct log *log)
{
	return log->tampered_segment;
}

bool log_take_lost_values(struct log *log)
{
	return atomic_exchange(&log->lost_values, false);
}
