#include "remote/push/capture.h"

#include "db/commit.h"

struct stamp stamp_of(struct lsm *db)
{
	return (struct stamp){ lsm_sequence(db), db->snapshot_edits, db->edits };
}

void capture_release(struct capture *capture)
{
	view_unrefp(&capture->view);
	for (size_t i = 0; i < capture->count; i++) {
		value_file_freep(&capture->files[i].values);
		store_file_unref(capture->files[i].file);
	}
	free(capture->files);
	buffer_release(&capture->state);
	*capture = (struct capture){ 0 };
}

static int add_file(struct capture *capture, struct store_file *file,
		    const struct value_file_info *info)
{
	const struct file_identity *identity = store_file_identity(file);
	struct captured_file added = {
		.entry = { { .id = identity->id },
			   identity->kind,
			   identity->number,
			   store_file_size(file) },
	};
	int r = ARRAY_RESERVE(capture->files, capture->capacity, capture->count + 1);

	if (r == 0 && info)
		r = value_file_new(file, info, &added.values);
	if (r != 0)
		return r;

	added.file = store_file_ref(file);
	capture->files[capture->count++] = added;
	return 0;
}

static int add_committed(struct lsm *db, struct capture *capture)
{
	CLEANUP(freep) struct value_file **files = NULL;
	const struct version *version = capture->view->version;
	size_t count = 0;
	int r = value_store_list(db->values, &files, &count);

	for (size_t i = 0; i < count && r == 0; i++)
		r = add_file(capture, files[i]->file, &files[i]->info);
	for (size_t i = 0; i < version->table_count && r == 0; i++)
		r = add_file(capture, version->tables[i].handle->file, NULL);
	return r;
}

static int add_log(struct lsm *db, struct capture *capture, uint64_t end)
{
	int r = 0;

	for (uint64_t number = db->counters.replay_segment; number < end && r == 0; number++) {
		const struct value_file *segment = value_store_segment(db->values, number);

		r = segment ? add_file(capture, segment->file, NULL) : -EUCLEAN;
	}
	return r;
}

/* Writers wait only for the seal. After it, commit_mutex alone keeps the replay point in place. */
static int hold_still(struct lsm *db, struct capture *capture, uint64_t *sealed_end)
{
	struct counters counters;
	int r;

	pthread_mutex_lock(&db->write_mutex);
	WITH_MUTEX(&db->commit_mutex);
	capture->stamp = stamp_of(db);
	capture->view = view_acquire(db, NULL);
	r = db_writable(db);
	if (r == 0 && capture->stamp.seq > db->counters.last_seq) {
		r = log_seal(db->log, sealed_end);
		capture->log_end = log_sealed_size(db->log);
	}
	pthread_mutex_unlock(&db->write_mutex);

	/* Whether the last close left work is nothing that a head should differ by. */
	counters = db->counters;
	counters.settled = false;
	if (r == 0)
		r = db_encode_state(db, &counters, &capture->state);
	if (r == 0)
		r = add_committed(db, capture);
	return r ?: add_log(db, capture, *sealed_end);
}

int capture_take(struct lsm *db, struct capture *ret)
{
	uint64_t sealed_end = 0;
	int r = hold_still(db, ret, &sealed_end);

	if (r == 0 && ret->count > 0)
		qsort(ret->files, ret->count, sizeof(*ret->files), head_file_compare);
	if (r == 0 && sealed_end > 0)
		r = log_sync_sealed(db->log, sealed_end);
	return r;
}
