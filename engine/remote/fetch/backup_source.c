#include "remote/fetch/backup_source_private.h"

#include "env/health.h"
#include "remote/remote.h"

/* ---- Ranges ---- */

struct copy_reader {
	struct range_source range;
	struct backup_copy copy;
};

static int fetch_range(struct range_source *range, uint64_t offset, void *buffer, size_t size)
{
	const struct backup_copy *copy = &container_of(range, struct copy_reader, range)->copy;
	struct lsm_error cause = { "" };
	int r = connection_read(copy->connection, &copy->object, offset, buffer, size, &cause);

	return backup_source_note_result(copy->source, r, &cause);
}

/* It only guides a merge, so one that cannot be kept is dropped. */
static void note_bad_range(struct backup_source *source, const struct store_file *file,
			   struct byte_range range)
{
	WITH_MUTEX(&source->mutex);
	source->bad = source->bad ?: calloc(BAD_RANGES_MAX, sizeof(*source->bad));
	if (source->bad)
		source->bad[source->bad_count++ % BAD_RANGES_MAX] =
			(struct bad_range){ store_file_identity(file)->id, range };
}

static int read_range(void *context, struct store_file *file, uint64_t offset, void *out,
		      size_t size)
{
	struct backup_source *source = context;
	bool (*may_wait)(void) = source->remote->options.may_wait;
	struct copy_reader reader = { .range = { .size = store_file_size(file), fetch_range } };
	struct range_cache *cache = NULL;
	struct origin *origin;
	int r;

	if (!backup_source_is_possible(source) || offset + size > reader.range.size)
		return -ENOENT;
	if (may_wait && !may_wait())
		return -EREMOTEIO;

	r = backup_source_locate(source, file, &reader.copy);
	if (r <= 0)
		return r == -ENOMEM ? r : -ENOENT;

	note_bad_range(source, file, (struct byte_range){ offset, offset + size });
	reader.range.key = reader.copy.object.hash;
	origin = &reader.copy.connection->origin;
	r = origin->cache(origin, &cache)
		    ?: range_cache_read(cache, &reader.range, offset, &(struct iovec){ out, size },
					1);
	return r == 0 || r == -ENOMEM ? r : -ENOENT;
}

/* ---- Whole files ---- */

/* A local file with its object. Zero-initialise it. */
struct pair {
	struct backup_copy copy;
	struct buffer object;
	struct byte_range bad[BAD_RANGES_MAX];
	struct copies copies;
};

static void pair_release(struct pair *pair)
{
	buffer_release(&pair->object);
}

/* It may be the only copy of something, so it must not be written over. */
static bool is_another_file(struct store_file *file)
{
	uint8_t front[FILE_HEADER_SIZE];
	struct head_file own = { .object.id = store_file_identity(file)->id };

	return store_file_read(file, 0, front, sizeof(front)) == 0 &&
	       head_file_is_swapped(&own, slice_of(front, sizeof(front)));
}

/* 1, or 0 if there is no object. */
static int pair_load(struct backup_source *source, struct store_file *file, struct pair *pair)
{
	int r = is_another_file(file) ? 0 : backup_source_locate(source, file, &pair->copy);

	if (r <= 0)
		return r;

	r = backup_copy_download(&pair->copy, file, &pair->object);
	if (r < 0)
		return r == -EREMOTEIO || r == -ENOMEM ? r : 0;

	pair->copies = (struct copies){ file, buffer_slice(&pair->object), .bad = pair->bad };
	WITH_MUTEX(&source->mutex);
	for (size_t i = 0; i < MIN(source->bad_count, BAD_RANGES_MAX); i++)
		if (file_id_equal(&source->bad[i].file, &store_file_identity(file)->id))
			pair->bad[pair->copies.bad_count++] = source->bad[i].range;
	return 1;
}

int backup_source_fetch(struct backup_source *source, struct store_file *file, struct buffer *out)
{
	CLEANUP(pair_release) struct pair pair = { 0 };
	int r = pair_load(source, file, &pair);

	if (r <= 0)
		return r;
	if (!backup_copy_is_whole(&pair.copy, file, buffer_slice(&pair.object))) {
		r = copies_merge(&pair.copies, pair.copy.object.hash, out);
		return r <= 0 ? r
			      : object_is_authentic(&pair.copy.object, store_file_key(file),
						    buffer_slice(out));
	}

	buffer_release(out);
	*out = pair.object;
	pair.object = (struct buffer){ 0 };
	return 1;
}

int backup_source_salvage(struct backup_source *source, struct store_file *file, struct buffer *out)
{
	CLEANUP(pair_release) struct pair pair = { 0 };
	int r = pair_load(source, file, &pair);

	return r <= 0 ? r : copies_overlay(&pair.copies, out);
}

int backup_source_fetch_displaced(struct backup_source *source, struct store_file *file,
				  struct buffer *out)
{
	struct backup_copy copy;
	int r = is_another_file(file) ? backup_source_locate(source, file, &copy) : 0;

	if (r <= 0)
		return r;

	r = backup_copy_download(&copy, file, out);
	if (r < 0)
		return r == -EREMOTEIO || r == -ENOMEM ? r : 0;
	return backup_copy_is_whole(&copy, file, buffer_slice(out));
}

static int read_whole(void *context, struct store_file *file, struct buffer *out)
{
	int r = backup_source_fetch(context, file, out);

	return r == 0 ? -ENOENT : MIN(r, 0);
}

static bool find_hash(struct backup_source *source, const struct store_file *file, uint64_t *ret)
{
	WITH_MUTEX(&source->mutex);
	const struct object_ref *object = backup_index_find(&source->index, file);

	if (object)
		*ret = object->hash;
	return object;
}

int backup_source_differs(struct backup_source *source, struct store_file *file)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	uint64_t hash = 0;
	int r;

	if (!backup_source_is_possible(source) || !find_hash(source, file, &hash))
		return 0;

	r = copies_read_local(file, hash, &bytes);
	return r < 0 ? r : !r;
}

/* ---- Setting up ---- */

static int differs(void *context, struct store_file *file)
{
	return backup_source_differs(context, file);
}

static bool has_read_a_head(struct backup_source *source)
{
	WITH_MUTEX(&source->mutex);
	return source->index.url;
}

static bool is_unread(void *context)
{
	CLEANUP(remote_state_release) struct remote_state remotes = { 0 };
	struct backup_source *source = context;

	if (!backup_source_is_possible(source) || has_read_a_head(source))
		return false;
	return source->remote->objects ||
	       remote_state_read(source->env->storage, &remotes, NULL) != 0 || remotes.count > 0;
}

int backup_source_new(struct remote *remote, struct backup_source **ret)
{
	struct backup_source *source = calloc(1, sizeof(*source));

	if (!source)
		return -ENOMEM;

	source->remote = remote;
	source->env = db_env(remote->db);
	pthread_mutex_init(&source->reach_mutex, NULL);
	pthread_mutex_init(&source->mutex, NULL);
	file_set_health(source->env->files)->source =
		(struct heal_source){ source, read_range, read_whole, differs, is_unread };
	*ret = source;
	return 0;
}

UNSHARED void backup_source_free(struct backup_source *source)
{
	if (!source)
		return;

	backup_source_free_links(source);
	backup_index_release(&source->index);
	free(source->bad);
	free(source->distrusted);
	pthread_mutex_destroy(&source->mutex);
	pthread_mutex_destroy(&source->reach_mutex);
	free(source);
}
