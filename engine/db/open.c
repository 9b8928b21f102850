/* Sets a store up and takes it down. */
#include "base/descriptors.h"
#include "db/commit.h"
#include "db/recover.h"
#include "remote/continuous/pusher.h"

/* A store in use may change between the reads of its manifest and of its log. */
#define UNLOCKED_ATTEMPTS 8

void db_free(struct lsm *db)
{
	struct context *context = &db->context;

	upkeep_stop(db);
	pusher_free(db);
	upkeep_release(db);
	view_unrefp(&db->view);
	generation_unrefp(&db->active);
	snapshots_release(&db->snapshots);
	features_release(&db->features);
	if (db->log)
		log_free(db->log);
	if (db->manifest)
		manifest_free(db->manifest);
	if (db->values)
		value_store_free(db->values);
	if (db->limiter)
		rate_limiter_free(db->limiter);
	if (context->cache)
		cache_free(context->cache);
	if (context->files)
		file_set_free(context->files);
	if (context->space)
		space_free(context->space);
	remote_release(db);
	if (db->locked)
		storage_unlock(context->storage);
	if (db->owns_storage)
		storage_free(context->storage);

	pthread_mutex_destroy(&db->view_mutex);
	pthread_mutex_destroy(&db->mutex);
	pthread_mutex_destroy(&db->commit_mutex);
	pthread_mutex_destroy(&db->write_mutex);
	free(db);
}

static struct lsm *db_new(const struct lsm_options *options)
{
	struct lsm *db = calloc(1, sizeof(*db));

	if (!db)
		return NULL;

	db->options = *options;
	db->options.trees = NULL;
	db->options.remote = NULL;
	if (options->durability == LSM_DURABILITY_DEFAULT)
		db->options.durability = LSM_DURABILITY_WRITE;

	db->context.storage = options->storage;
	db->context.environment = options->environment;
	db->context.on_event = options->on_event;
	db->context.event_context = options->event_context;
	db->context.latencies = db->latencies;

	pthread_mutex_init(&db->write_mutex, NULL);
	pthread_mutex_init(&db->commit_mutex, NULL);
	pthread_mutex_init(&db->mutex, NULL);
	pthread_mutex_init(&db->view_mutex, NULL);
	list_init(&db->views);
	snapshots_init(&db->snapshots);
	upkeep_init(db);
	remote_init(db);
	return db;
}

static int open_storage(struct lsm *db, const char *path, struct lsm_error *error)
{
	const struct lsm_options *options = &db->options;
	int r;

	if (!db->context.storage) {
		if (descriptors_limit() < DESCRIPTORS_FOR_STORE)
			return error_set(error, -EMFILE,
					 "a limit of %u open files is too low; raise it to %d or "
					 "more with `ulimit -n`",
					 descriptors_limit(), DESCRIPTORS_FOR_DAEMON);

		r = posix_storage_new(path, options->create, options->io_uring,
				      &db->context.storage);
		if (r < 0)
			return error_set(error, r, "cannot open the store's directory: %s",
					 strerror(-r));
		db->owns_storage = true;
	}
	if (options->unlocked || db->unfinished)
		return 0;

	r = storage_lock(db->context.storage, !options->read_only);
	db->locked = r == 0;
	return r == -EBUSY ? error_set(error, r, "the store is in use") : r;
}

static int make_parts(struct lsm *db)
{
	struct lsm_options *options = &db->options;
	struct context *context = &db->context;
	struct host_space host;
	int r;

	r = storage_space(context->storage, &host);
	if (r < 0)
		return r;
	options_scale(options, MIN(options->capacity ?: UINT64_MAX, host.total ?: UINT64_MAX));
	options_scale(options, db->remote.options.local_size ?: UINT64_MAX);

	options->open_files_max =
		MIN(options->open_files_max, descriptors_share(DESCRIPTORS_CACHED));

	r = space_new(context->storage, options->capacity, &context->space);
	if (r == 0)
		r = file_set_new(context->storage, context->space, options->open_files_max,
				 &context->files);
	if (r == 0)
		r = cache_new(options->cache_size, &context->cache);
	if (r == 0)
		r = value_store_new(context->cache, &db->values);
	if (r == 0 && options->background_rate > 0)
		r = rate_limiter_new(options->background_rate, &db->limiter);
	return r;
}

static int prepare(struct lsm *db, const char *path, const struct lsm_options *options,
		   struct lsm_error *error)
{
	int r = open_storage(db, path, error);

	if (r == 0)
		r = remote_prepare(db, options->remote);
	return r ?: make_parts(db);
}

int db_prepare(const char *path, const struct lsm_options *options, struct lsm **ret,
	       struct lsm_error *error)
{
	CLEANUP(db_freep) struct lsm *db = db_new(options);
	int r = db ? prepare(db, path, options, error) : -ENOMEM;

	if (r == 0)
		*ret = TAKE(db);
	return r;
}

static int open_once(const char *path, const struct lsm_options *options, bool unfinished,
		     struct lsm **ret, struct lsm_error *error)
{
	CLEANUP(db_freep) struct lsm *db = db_new(options);
	int r;

	if (!db)
		return -ENOMEM;

	db->unfinished = unfinished;
	r = prepare(db, path, options, error);
	if (r == 0)
		r = db_recover(db, options, error);
	if (r == 0 && !options->read_only)
		r = pusher_attach(db, error) ?: upkeep_start(db) ?: pusher_start(db);
	if (r == 0)
		*ret = TAKE(db);
	return r;
}

int db_open_unfinished(const struct lsm_options *options, struct lsm **ret, struct lsm_error *error)
{
	return open_once(NULL, options, true, ret, error);
}

int lsm_open(const char *path, const struct lsm_options *options, struct lsm **ret,
	     struct lsm_error *error)
{
	struct lsm_error cause = { "" };
	int r = lsm_options_check(options, error);

	if (r < 0)
		return r;
	if (!path && !options->storage)
		return error_set(error, -EINVAL, "no path was given for the store");

	for (int attempt = options->unlocked ? UNLOCKED_ATTEMPTS : 1; attempt > 0; attempt--) {
		cause.message[0] = '\0';
		r = open_once(path, options, false, ret, &cause);
		if (r != -EUCLEAN && r != -ESTALE)
			break;
	}
	if (r == 0)
		return 0;
	return error_set(error, r, "%s: %s", path ?: "store",
			 cause.message[0] ? cause.message : lsm_strerror(r));
}

/* Spares the next open a search for dead space, if there is none to find. */
static int record_settled(struct lsm *db)
{
	WITH_MUTEX(&db->commit_mutex);
	bool settled = upkeep_is_settled(db);

	if (settled == db->counters.settled)
		return 0;
	return db_commit(db, &(struct edit){ .cause = "closed", .settled = settled });
}

static int finish_writing(struct lsm *db)
{
	int r;

	upkeep_stop(db);

	/* These only save the next open some work: the log holds everything without them. */
	r = upkeep_flush_all(db);
	if (r == 0)
		r = record_settled(db);
	if (r < 0 && r != -ENOSPC && db_writable(db) == 0)
		context_warn(&db->context, "cannot flush before closing: %s", lsm_strerror(r));

	do
		r = log_quiesce(db->log);
	while (r > 0);
	if (r == 0)
		r = manifest_quiesce(db->manifest);
	return r < 0 ? r : 0;
}

int lsm_close(struct lsm *db)
{
	int r = 0;

	if (!db)
		return 0;

	if (!db->options.read_only)
		r = finish_writing(db);
	pusher_finish(db);
	if (db->remote.options.closing_status)
		lsm_remote_status(db, db->remote.options.closing_status);
	db_free(db);
	return r;
}
