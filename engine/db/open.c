/* Sets a store up and takes it down. */
#include "db/db_private.h"

#include "base/descriptors.h"
#include "directory/marker.h"
#include "env/assistant.h"
#include "env/health.h"
#include "format/master_key.h"

void db_free(struct lsm *db)
{
	struct env *env = db->env;

	if (db->scheduler)
		scheduler_stop(db->scheduler);
	if (env->backup.release)
		env->backup.release(env->backup.context);
	if (db->scheduler)
		scheduler_free(db->scheduler);
	if (db->pipeline)
		pipeline_free(db->pipeline);
	if (db->controller)
		controller_free(db->controller);
	if (db->compactor)
		compactor_free(db->compactor);
	if (db->log)
		log_free(db->log);
	if (db->versions)
		version_set_free(db->versions);
	if (db->values)
		value_store_free(db->values);
	if (db->keyring)
		keyring_free(db->keyring);

	if (env->assistant)
		assistant_free(env->assistant);
	if (env->limiter)
		rate_limiter_free(env->limiter);
	if (env->cache)
		cache_free(env->cache);
	if (env->files)
		file_set_free(env->files);
	if (env->space)
		space_free(env->space);
	if (env->remote.release)
		env->remote.release(env->remote.context);
	if (db->locked)
		storage_unlock(env->storage);
	if (db->owns_storage)
		storage_free(env->storage);
	lsm_master_key_free(db->key);
	tuning_free(env);
	pthread_mutex_destroy(&db->tune_mutex);
	free(env);
	free(db);
}

static int open_storage(struct lsm *db, const char *path, struct lsm_error *error)
{
	const struct lsm_options *options = &db->env->options;
	struct lsm_handover *handover = options->handover;
	int r;

	if (handover)
		handover->locks[0] = handover->locks[1] = -1;
	if (!db->env->storage) {
		if (descriptors_limit() < DESCRIPTORS_FOR_STORE)
			return error_set(error, -EMFILE,
					 "a limit of %u open files is too low; raise it to %d or "
					 "more with `ulimit -n`",
					 descriptors_limit(), DESCRIPTORS_FOR_DAEMON);

		r = posix_storage_new(path, options->create, options->io_uring, &db->env->storage);
		if (r < 0)
			return error_set(error, r, "cannot open the store's directory: %s",
					 strerror(-r));
		db->owns_storage = true;
		if (directory_is_backup(db->env->storage))
			return error_set(error, -EMEDIUMTYPE,
					 "it is a backup, not a store; pull it to get a store");
	}
	if (options->unlocked || db->unfinished || (handover && handover->taken_over))
		return 0;

	r = storage_lock(db->env->storage, !options->read_only);
	db->locked = r == 0;
	if (handover && db->locked && db->owns_storage)
		posix_storage_locks(db->env->storage, handover->locks);
	return r == -EBUSY ? error_set(error, r, "the store is in use") : r;
}

int db_new(const char *path, const struct lsm_options *options, bool unfinished, struct lsm **ret,
	   struct lsm_error *error)
{
	CLEANUP(db_freep) struct lsm *db = NULL;
	CLEANUP(freep) struct env *env = calloc(1, sizeof(*env));
	int r;

	db = env ? calloc(1, sizeof(*db)) : NULL;
	if (!db)
		return -ENOMEM;

	env->options = *options;
	env->options.trees = NULL;
	env->options.remote = NULL;
	if (options->durability == LSM_DURABILITY_DEFAULT)
		env->options.durability = LSM_DURABILITY_WRITE;
	env->storage = options->storage;
	pthread_mutex_init(&db->tune_mutex, NULL);
	db->env = TAKE(env);
	db->key = master_key_ref(options->key);
	db->unfinished = unfinished;

	r = open_storage(db, path, error);
	if (r == 0)
		*ret = TAKE(db);
	return r;
}

UNSHARED int db_prepare(struct lsm *db, uint64_t local_size)
{
	struct lsm_options *options = &db->env->options;
	struct env *env = db->env;
	int r;

	db->local_size = local_size;
	options->open_files_max =
		MIN(options->open_files_max, descriptors_share(DESCRIPTORS_CACHED));

	r = tuning_publish(env, options, local_size);
	if (r < 0)
		return r;

	*options = *env_tuned(env);
	r = space_new(env->storage, options->capacity, &env->space);
	if (r == 0)
		r = file_set_new(env->storage, env->space, options->open_files_max, &env->files);
	if (r < 0)
		return r;

	file_set_use_key(env->files, options->key);
	file_set_health(env->files)->env = env;
	r = cache_new(options->cache_size, &env->cache);
	if (r == 0)
		r = value_store_new(env->cache, &db->values)
			    ?: version_set_new(env, db->values, &db->versions);
	if (r == 0)
		r = rate_limiter_new(options->background_rate, &env->limiter);
	if (r == 0 && !options->manual)
		r = assistant_new(&env->assistant);
	return r;
}

int db_wire(struct lsm *db)
{
	int r = compactor_new(db->versions, &db->compactor);

	if (r == 0)
		r = controller_new(db->versions, &db->controller);
	if (r == 0)
		r = pipeline_new(db->versions, db->controller, &db->pipeline);
	if (r != 0)
		return r;
	return scheduler_new(&(struct scheduler_parts){ db->versions, db->compactor, db->controller,
							db->pipeline, db->keyring },
			     &db->scheduler);
}

int db_start(struct lsm *db)
{
	return scheduler_start(db->scheduler);
}

/* Spares the next open a search for dead space, if there is none to find. */
static int record_settled(struct lsm *db)
{
	bool settled = scheduler_is_settled(db->scheduler);

	if (settled == version_set_counters(db->versions).settled)
		return 0;
	return version_set_apply(db->versions,
				 &(struct version_edit){ .cause = "closed", .settled = settled });
}

int db_finish_writing(struct lsm *db)
{
	int r, preserved;

	scheduler_stop(db->scheduler);
	preserved = db->keyring ? keyring_preserve(db->keyring) : 0;

	/* These only save the next open some work: the log holds everything without them. */
	r = scheduler_flush_all(db->scheduler, "the store is closing") ?: record_settled(db);
	if (r < 0 && r != -ENOSPC && env_writable(db->env) == 0)
		env_warn(db->env, "cannot flush before closing: %s", lsm_strerror(r));

	do
		r = log_quiesce(db->log);
	while (r > 0);
	if (r == 0)
		r = version_set_quiesce(db->versions, true);
	if (r >= 0)
		log_retire_witness(db->log, version_set_counters(db->versions).replay_segment);
	return r < 0 ? r : preserved;
}

struct env *db_env(const struct lsm *db)
{
	return db->env;
}

struct value_store *db_values(const struct lsm *db)
{
	return db->values;
}

struct version_set *db_versions(const struct lsm *db)
{
	return db->versions;
}

struct keyring *db_keyring(const struct lsm *db)
{
	return db->keyring;
}

struct pipeline *db_pipeline(const struct lsm *db)
{
	return db->pipeline;
}

int db_pin(struct lsm *db, struct pin *pin)
{
	return pipeline_pin(db->pipeline, pin);
}

int db_pause_compactions(struct lsm *db, int (*fn)(void *context), void *context)
{
	return scheduler_pause_compactions(db->scheduler, fn, context);
}
