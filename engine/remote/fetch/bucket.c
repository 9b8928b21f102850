/* One head of a remote, as a read-only storage. */
#include "remote/fetch/bucket.h"

#include "env/read_only_storage.h"
#include "lsm_follow.h"
#include "remote/fetch/object_file.h"
#include "remote/fetch/outage.h"
#include "remote/image.h"
#include "remote/remote.h"

#include <inttypes.h>
#include <stdio.h>

#define MEMORY_CACHE_SIZE (64 * MIB)
#define DISK_CACHE_SIZE GIB

struct bucket {
	struct lsm_storage storage;
	struct origin origin;
	struct env env; /* only for warnings, ids and the clock */
	struct lsm_objects *objects;
	struct head head;
	struct image image;
	const struct lsm_master_key *key;
	struct range_cache *cache;
	bool borrows_cache;
	uint64_t cache_size;
	struct outage own_outage;
	struct outage *outage; /* that, or the one of the bucket that it was opened beside */
	atomic_bool failing;
};

static struct bucket *bucket_of(struct lsm_storage *st)
{
	return container_of(st, struct bucket, storage);
}

static int bucket_cache(struct origin *origin, struct range_cache **ret)
{
	*ret = container_of(origin, struct bucket, origin)->cache;
	return 0;
}

static int bucket_fetch(struct origin *origin, const struct stub *stub, uint64_t offset,
			void *buffer, size_t size)
{
	struct bucket *bucket = container_of(origin, struct bucket, origin);
	struct lsm_objects *objects = bucket->objects;
	struct file_name name = file_name_of(stub->file.kind, stub->file.number);
	struct lsm_error cause = { "" };
	int r = outage_read(bucket->outage, objects, &stub->file.object, offset, buffer, size,
			    &cause);

	if (r == -ENOENT)
		env_warn(&bucket->env,
			 "%s: %s is gone; if the writer has moved on, open the remote anew",
			 objects->url, name.text);
	else if (!atomic_exchange(&bucket->failing, r < 0) && r < 0)
		env_warn(&bucket->env, "cannot read %s: %s", name.text, cause.message);
	if (r == 0 && offset == 0 && head_file_is_swapped(&stub->file, slice_of(buffer, size)))
		return -EUCLEAN;
	return object_read_result(r);
}

static int bucket_open(struct lsm_storage *st, const char *name, enum open_mode mode,
		       struct file **ret)
{
	struct bucket *bucket = bucket_of(st);
	const struct head_file *file = NULL;
	struct stub stub = { 0 };

	if (mode != OPEN_READ)
		return -EROFS;

	for (size_t i = 0; i < bucket->image.count; i++) {
		if (strcmp(name, bucket->image.files[i].name.text) == 0) {
			stub.front = buffer_slice(&bucket->image.files[i].bytes);
			stub.file.size = stub.front.size;
			return object_file_new(&bucket->origin, &stub, ret);
		}
	}
	if (file_name_parse(name, &stub.file.kind, &stub.file.number))
		file = head_find(&bucket->head, stub.file.kind, stub.file.number);
	if (!file)
		return -ENOENT;

	stub.file = *file;
	return object_file_new(&bucket->origin, &stub, ret);
}

static int bucket_list(struct lsm_storage *st, storage_list_fn fn, void *context)
{
	const struct bucket *bucket = bucket_of(st);
	const struct head_file *files = bucket->head.files;
	int r = 0;

	for (size_t i = 0; i < bucket->image.count && r >= 0; i++)
		r = fn(context, bucket->image.files[i].name.text);
	for (size_t i = 0; i < bucket->head.file_count && r >= 0; i++)
		r = fn(context, file_name_of(files[i].kind, files[i].number).text);
	return MIN(r, 0);
}

static void bucket_read_batch(struct lsm_storage *st, struct read_request *requests, size_t count)
{
	int last = 0;

	/* One wait for a server that is down is enough. */
	for (struct read_request *r = requests; r < requests + count; r++)
		last = r->result = last == -EREMOTEIO ? last
						      : file_readv(r->file, r->offset, r->vectors,
								   r->vector_count);
}

static int bucket_space(struct lsm_storage *st, struct host_space *ret)
{
	*ret = (struct host_space){ 0 };
	return 0;
}

void lsm_bucket_free(struct lsm_storage *storage)
{
	struct bucket *bucket;

	if (!storage)
		return;

	bucket = bucket_of(storage);
	outage_release(&bucket->own_outage);
	if (bucket->cache && !bucket->borrows_cache)
		range_cache_free(bucket->cache);
	image_release(&bucket->image);
	head_release(&bucket->head);
	free(bucket);
}

const struct head *bucket_head(struct lsm_storage *storage)
{
	return storage->ops->open == bucket_open ? &bucket_of(storage)->head : NULL;
}

struct download {
	struct range_source source;
	const uint8_t *bytes;
};

static int copy_download(struct range_source *source, uint64_t offset, void *buffer, size_t size)
{
	memcpy(buffer, container_of(source, struct download, source)->bytes + offset, size);
	return 0;
}

int bucket_test_object(struct lsm_storage *storage, const struct head_file *file,
		       struct lsm_error *error)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	struct download download = { .source = { file->object.hash, file->size,
						 .fetch = copy_download } };
	struct bucket *bucket = bucket_of(storage);
	int r = head_file_download(bucket->objects, file, &bytes, error);

	if (r != 0 || file->size > bucket->cache_size)
		return r;

	/* To read the bytes through the cache, onto themselves, leaves them in it. */
	download.bytes = bytes.data;
	return range_cache_read(bucket->cache, &download.source, 0,
				&(struct iovec){ bytes.data, bytes.size }, 1);
}

static int create_nameless(struct bucket *bucket, const char *directory, struct file **ret)
{
	CLEANUP(storage_freep) struct lsm_storage *storage = NULL;
	CLEANUP(file_closep) struct file *file = NULL;
	struct file_id id;
	char name[40];
	int r = env_new_id(&bucket->env, &id);

	if (r == 0)
		r = posix_storage_new(directory, false, false, &storage);
	if (r != 0)
		return r;

	snprintf(name, sizeof(name), "lsm-cache-%016" PRIx64, file_id_salt(&id));
	r = storage_open(storage, name, OPEN_CREATE, &file);
	if (r == 0)
		r = storage_remove(storage, name);
	if (r == 0)
		*ret = TAKE(file);
	return r;
}

static struct bucket *bucket_new(struct lsm_objects *objects,
				 const struct lsm_bucket_options *options)
{
	static const struct storage_ops ops = {
		READ_ONLY_STORAGE_OPS,           .open = bucket_open,   .list = bucket_list,
		.read_batch = bucket_read_batch, .space = bucket_space, .free = lsm_bucket_free,
	};
	struct bucket *bucket = calloc(1, sizeof(*bucket));

	if (!bucket)
		return NULL;

	bucket->storage.ops = &ops;
	bucket->origin = (struct origin){ bucket_cache, bucket_fetch, options->may_wait };
	bucket->env.options.on_event = options->on_event;
	bucket->env.options.event_context = options->event_context;
	bucket->objects = objects;
	bucket->key = options->key;
	bucket->outage = &bucket->own_outage;
	outage_init(bucket->outage, &bucket->env);
	return bucket;
}

static void bucket_free(struct bucket *bucket)
{
	lsm_bucket_free(&bucket->storage);
}
DEFINE_CLEANUP(struct bucket, bucket_free)

static int explain(const struct lsm_objects *objects, int r, struct lsm_error *error)
{
	return r < 0 ? error_set(error, r, "%s: %s", objects->url, lsm_strerror(r)) : 0;
}

/* `bytes` may be NULL. */
static int load_head(struct bucket *bucket, struct lsm_bucket_head *bytes, struct lsm_error *error)
{
	struct lsm_error unwanted;
	int r;

	error = error ?: &unwanted;
	r = bytes ? head_fetch_once(bucket->objects, bucket->key, bytes, &bucket->head, NULL, error)
		  : head_fetch(bucket->objects, bucket->key, &bucket->head, NULL, error);
	if (r == -EHOSTUNREACH)
		return outage_note(bucket->outage, r, error);
	if (r != 0 && r != -ENOKEY)
		return r;
	return explain(bucket->objects, image_make(&bucket->head, bucket->key, &bucket->image),
		       error);
}

static int make_cache(struct bucket *bucket, const struct lsm_bucket_options *options,
		      struct lsm_error *error)
{
	const char *directory = options->cache_directory;
	struct file *file = NULL;
	int r = directory ? create_nameless(bucket, directory, &file) : 0;

	if (r != 0)
		return error_set(error, r, "%s: cannot keep a cache there: %s", directory,
				 strerror(-r));

	bucket->cache_size = options->cache_size ?: directory ? DISK_CACHE_SIZE : MEMORY_CACHE_SIZE;
	return explain(bucket->objects, range_cache_new(file, bucket->cache_size, &bucket->cache),
		       error);
}

static struct lsm_storage *hand_out(struct bucket *bucket, struct lsm_transfer_result *head)
{
	if (head) {
		*head = (struct lsm_transfer_result){ 0 };
		head_describe(&bucket->head, head);
	}
	return &bucket->storage;
}

int lsm_bucket_open(struct lsm_objects *objects, const struct lsm_bucket_options *options,
		    struct lsm_storage **ret, struct lsm_transfer_result *head,
		    struct lsm_error *error)
{
	static const struct lsm_bucket_options defaults;
	CLEANUP(bucket_freep) struct bucket *bucket = NULL;
	int r;

	options = options ?: &defaults;
	if (CHECK_RESERVED(options, error) < 0)
		return -EINVAL;

	bucket = bucket_new(objects, options);
	if (!bucket)
		return explain(objects, -ENOMEM, error);

	r = load_head(bucket, options->head, error) ?: make_cache(bucket, options, error);
	if (r == 0)
		*ret = hand_out(TAKE(bucket), head);
	return r;
}

/* The host of an encrypted remote can serve any head that was ever written under the key. */
static int check_order(const struct bucket *shown, const struct bucket *next,
		       struct lsm_error *error)
{
	if (!next->key || (file_id_equal(&next->head.remote, &shown->head.remote) &&
			   next->head.epoch > shown->head.epoch))
		return 0;
	return error_set(error, -EPERM,
			 "%s has gone back to an older push, or is another backup now; if you did "
			 "that, mount it again",
			 next->objects->url);
}

/* The cache knows an object by the hash of its bytes, so it serves any head of any writer. */
int lsm_bucket_open_beside(struct lsm_storage *first, struct lsm_storage *shown,
			   struct lsm_bucket_head *bytes, struct lsm_storage **ret,
			   struct lsm_transfer_result *head, struct lsm_error *error)
{
	const struct bucket *model = bucket_of(first);
	const struct lsm_bucket_options options = {
		.on_event = model->env.options.on_event,
		.event_context = model->env.options.event_context,
		.may_wait = model->origin.may_wait,
		.key = model->key,
	};
	CLEANUP(bucket_freep) struct bucket *bucket = bucket_new(model->objects, &options);
	int r;

	if (!bucket)
		return explain(model->objects, -ENOMEM, error);

	bucket->outage = model->outage;
	r = load_head(bucket, bytes, error);
	if (r != 0 ||
	    (shown && file_id_equal(&bucket->head.commit, &bucket_of(shown)->head.commit)))
		return r;
	if (shown && check_order(bucket_of(shown), bucket, error) < 0)
		return -EPERM;

	bucket->cache = model->cache;
	bucket->cache_size = model->cache_size;
	bucket->borrows_cache = true;
	*ret = hand_out(TAKE(bucket), head);
	return 1;
}
