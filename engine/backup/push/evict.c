/* Puts stubs in the place of files. */
#include "backup/backup.h"
#include "backup/fetch/kept.h"
#include "backup/parallel_for.h"
#include "backup/push/session.h"
#include "env/health.h"
#include "env/whole_file.h"
#include "remote/fetch/copies.h"
#include "remote/fetch/tier.h"

#include <assert.h>

/* The stubs of a batch share one sync of the directory. */
#define BATCH_MAX 32

struct batch {
	struct session *session;
	const struct captured_file *files[BATCH_MAX];
	bool stays[BATCH_MAX]; /* neither it nor its object is whole, so both are needed */
	size_t count;
	uint64_t bytes; /* of the files that were added, but for those that had to stay */
	struct progress *progress;
};

/* A capture that needed no commit has no objects in its entries. */
static const struct object_ref *object_in_head(const struct session *session,
					       const struct captured_file *file)
{
	const struct head_file *pushed =
		head_find(&session->head, file->entry.kind, file->entry.number);

	assert(pushed);
	return &pushed->object;
}

/*
 * Unlike a server, a disk does not look after what it holds. So the object is read back before it
 * becomes the only copy, and sent again if need be. Returns 1 if it is whole, else 0.
 */
static int secure_object(const struct session *session, const struct captured_file *file,
			 struct lsm_error *error)
{
	const struct head_file *pushed =
		head_find(&session->head, file->entry.kind, file->entry.number);
	struct object_name name = object_name_of(&pushed->object);
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	struct lsm_objects *objects = session->objects;
	int r = head_file_download(objects, pushed, &bytes, error);

	/* One that is missing is seldom alone. Failing makes the next push look for them all. */
	if (r != -EUCLEAN)
		return r ?: 1;

	env_warn(db_env(session->db), "%s; check its disk", error->message);
	r = copies_read_local(file->file, pushed->object.hash, &bytes);
	if (r <= 0)
		return r;

	r = objects->ops->put(objects,
			      &(struct lsm_object_put){ name.text, bytes.data, .size = bytes.size },
			      error);
	buffer_release(&bytes);
	return r ?: head_file_download(objects, pushed, &bytes, error) ?: 1;
}

static int write_stub(const struct batch *batch, size_t index, struct lsm_error *error)
{
	const struct value_file_info *info = &batch->files[index]->values->info;
	struct stub_name name = stub_name_of(info->identity.kind, info->identity.number);
	struct session *session = batch->session;
	struct env *env = db_env(session->db);
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	int r = stub_make(session->objects, &session->head, info, &bytes, error);

	if (r != 0)
		return r;

	r = whole_file_replace(env->storage, env->space, name.text, buffer_slice(&bytes));
	return r < 0 ? error_set(error, r, "cannot write %s: %s", name.text, strerror(-r)) : 0;
}

static int prepare_eviction(void *context, size_t index, struct lsm_error *error)
{
	struct batch *batch = context;
	const struct session *session = batch->session;
	const struct captured_file *file = batch->files[index];
	bool is_local =
		!tier_is_evicted(remote_of(session->db)->tier, store_file_identity(file->file));
	int r = is_local && session->objects->ops->identify ? secure_object(session, file, error)
							    : 1;

	batch->stays[index] = r == 0;
	return r <= 0 ? r : write_stub(batch, index, error);
}

static int evict(struct session *session, const struct captured_file *file)
{
	struct store_health *health = store_health_of(file->file);

	WITH_MUTEX(&health->mutex);
	return store_file_remove_parity(file->file)
		       ?: tier_evict(remote_of(session->db)->tier, file->file,
				     object_in_head(session, file));
}

/* A disk that was copied whole has the id of its original, so only the head tells them apart. */
static int confirm_disk(struct session *session)
{
	CLEANUP(head_release) struct head head = { 0 };
	struct lsm_objects *objects = session->objects;
	int r;

	if (!objects->ops->identify)
		return 0;

	r = head_fetch(objects, db_env(session->db)->options.key, &head, NULL, &session->error);
	if (r != 0 || file_id_equal(&head.commit, &session->head.commit))
		return r;
	return error_set(&session->error, -EHOSTUNREACH,
			 "%s no longer holds the last push, so nothing is evicted; mount the right "
			 "disk",
			 objects->url);
}

static int run_batch(struct batch *batch)
{
	struct session *session = batch->session;
	struct lsm *db = session->db;
	size_t count = batch->count;
	int r;

	if (count == 0)
		return 0;

	r = parallel_for_run(&(struct parallel_for){ session_threads(session), count,
						     prepare_eviction, NULL, batch,
						     batch->progress },
			     &session->error);
	batch->count = 0;
	if (r == 0)
		r = confirm_disk(session) ?: env_sync_directory(db_env(db));

	for (size_t i = 0; i < count && r == 0; i++) {
		if (batch->stays[i]) {
			batch->bytes -= batch->files[i]->entry.size;
			continue;
		}
		r = evict(session, batch->files[i]);
		session->evicted_files += r == 0;
	}
	/* Lets the space reserve grow back into what was freed. */
	space_subtract(db_env(db)->space, 0);
	return r;
}

static int add(struct batch *batch, const struct captured_file *file)
{
	batch->files[batch->count++] = file;
	batch->bytes += file->entry.size;
	return batch->count == BATCH_MAX ? run_batch(batch) : 0;
}

int session_repair_stubs(struct session *session, const struct capture *capture)
{
	struct tier *tier = remote_of(session->db)->tier;
	struct batch batch = { .session = session };
	struct file_id home;
	int r;

	if (!tier || session->may_be_mirror)
		return 0;

	WITH_MUTEX(&backup_of(session->db)->eviction_mutex);
	r = session_find_home(session, &home);
	if (r < 0)
		return r;
	if (r > 0 ? !file_id_equal(&home, &session->head.remote) : !session->reads_evicted)
		return 0;

	for (size_t i = 0; i < capture->count && r >= 0; i++) {
		const struct captured_file *file = &capture->files[i];
		const struct file_identity *identity = store_file_identity(file->file);
		struct object_ref object;

		if (!file->values || !tier_is_evicted(tier, identity))
			continue;

		r = tier_object_of(tier, identity, &object);
		if (r == 0 ||
		    (r > 0 && object_ref_compare(&object, object_in_head(session, file)) != 0))
			r = add(&batch, file);
	}
	return r < 0 ? r : run_batch(&batch);
}

static int compare_oldest_first(const void *left, const void *right, void *kept)
{
	const struct captured_file *a = *(const struct captured_file *const *)left;
	const struct captured_file *b = *(const struct captured_file *const *)right;
	uint32_t x = a->values->info.members[0].segment, y = b->values->info.members[0].segment;
	uint64_t a_ns = kept_time_of(kept, &a->values->info),
		 b_ns = kept_time_of(kept, &b->values->info);

	if (a_ns != b_ns)
		return a_ns > b_ns ? 1 : -1;
	return (x > y) - (x < y);
}

/* Sorts `files` in the order of eviction. Returns how many may go, or -errno. */
static ssize_t line_up(struct env *env, const struct captured_file **files, size_t count,
		       uint64_t spared_bytes)
{
	CLEANUP(kept_release) struct kept_set kept = { 0 };
	int r = kept_load(env, &kept);

	if (r < 0)
		return r;

	qsort_r(files, count, sizeof(void *), compare_oldest_first, &kept);
	while (count > 0 && kept_time_of(&kept, &files[count - 1]->values->info) > 0 &&
	       files[count - 1]->entry.size <= spared_bytes)
		spared_bytes -= files[--count]->entry.size;
	return (ssize_t)count;
}

int session_evict(struct session *session, const struct capture *capture, uint64_t bytes,
		  uint64_t spared_bytes, struct progress *progress)
{
	CLEANUP(freep)
	const struct captured_file **files = calloc(capture->count + 1, sizeof(void *));
	struct batch batch = { .session = session, .progress = progress };
	size_t count = 0;
	ssize_t may_go;
	int r = 0;

	assert(session->head_is_known && session->has_head && !session->head.claim);
	if (!files)
		return -ENOMEM;

	WITH_MUTEX(&backup_of(session->db)->eviction_mutex);
	for (const struct captured_file *f = capture->files; f < capture->files + capture->count;
	     f++)
		if (f->values && !store_file_is_retired(f->file) &&
		    !tier_is_evicted(remote_of(session->db)->tier, store_file_identity(f->file)))
			files[count++] = f;
	may_go = line_up(db_env(session->db), files, count, spared_bytes);
	if (may_go < 0)
		return (int)may_go;

	for (ssize_t i = 0; i < may_go && batch.bytes < bytes && r == 0; i++) {
		r = add(&batch, files[i]);
		/* Only running it shows whether that was enough. */
		if (r == 0 && batch.bytes >= bytes)
			r = run_batch(&batch);
	}
	return r ?: run_batch(&batch);
}
