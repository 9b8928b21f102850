/* Moving the log out of the host's cache ahead of a sync. */
#include "log/log_private.h"

/* Finds the first stretch that nothing is writing out yet, and returns its file. */
static struct store_file *claim_write_back(struct log *log, uint64_t *start, uint64_t *end)
{
	WITH_MUTEX(&log->mutex);
	list_for_each(link, &log->segments) {
		struct segment *segment = segment_of(link);

		/* The last page is left alone: the next append would have to wait for it. */
		*start = MAX(segment->written_back, segment->synced_size);
		*end = segment == log->head ? segment->size & ~(64 * KIB - 1) : segment->size;
		if (*start < *end) {
			segment->written_back = *end;
			return store_file_ref(segment->values->file);
		}
	}
	return NULL;
}

bool log_write_back(struct log *log)
{
	uint64_t start, end;
	CLEANUP(store_file_unrefp) struct store_file *stored = claim_write_back(log, &start, &end);
	struct file *file;

	if (stored && store_file_pin(stored, &file) == 0) {
		file_write_back(file, start, end - start);
		store_file_unpin(stored);
	}
	return stored;
}

void log_uncache(struct log *log)
{
	struct value_location location;
	struct file *file;
	uint64_t start;

	mutex_lock(&log->mutex);
	start = address_of(log->to_uncache, 0);
	log->to_uncache = 0;
	mutex_unlock(&log->mutex);

	if (start == 0 ||
	    value_store_locate(log->values, (struct address_range){ start, start + 1 }, &location) <
		    0)
		return;

	if (store_file_pin(location.file, &file) == 0) {
		file_drop_cache(file, 0);
		store_file_unpin(location.file);
	}
	store_file_unref(location.file);
}
