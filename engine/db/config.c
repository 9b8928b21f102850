/* The public functions of lsm_config.h, and lsm_tree_create(). */
#include "db/db_private.h"

#include "env/explain.h"
#include "env/health.h"
#include "lsm_config.h"
#include "version/load.h"

static bool sizes_differ(const struct lsm_options *a, const struct lsm_options *b)
{
	return a->memtable_size != b->memtable_size || a->segment_size != b->segment_size;
}

/* The reserve is made for memtables of the new size, so larger ones are flushed first. */
static int fit_space(struct lsm *db, const struct lsm_options *before)
{
	const struct lsm_options *now = env_tuned(db->env);
	int r = 0;

	if (sizes_differ(before, now) && options_reserve(now) < options_reserve(before))
		r = scheduler_flush_all(db->scheduler, "the memtables are to be smaller");
	if (r < 0 && r != -ENOSPC)
		return r;

	r = space_resize(db->env->space, now->capacity, options_reserve(now));
	scheduler_wake(db->scheduler);
	return r;
}

static int retune(struct lsm *db, const struct lsm_options *options) REQUIRES(db->tune_mutex)
{
	const struct lsm_options *before = env_tuned(db->env);
	int r = tuning_publish(db->env, options, db->local_size);

	if (r < 0)
		return r;

	rate_limiter_set(db->env->limiter, options->background_rate);
	file_set_health(db->env->files)->work_due = true;
	return fit_space(db, before);
}

int db_set_local_size(struct lsm *db, uint64_t local_size)
{
	WITH_MUTEX(&db->tune_mutex);
	struct lsm_options options = tuning_given(db->env);

	if (local_size == db->local_size)
		return 0;

	db->local_size = local_size;
	return retune(db, &options);
}

int lsm_tune(struct lsm *db, const struct lsm_options *options, struct lsm_error *error)
{
	WITH_MUTEX(&db->tune_mutex);
	struct lsm_options wanted = tuning_given(db->env);
	int r;

	wanted.tree_count = 0; /* the trees were not kept */
	wanted.codec = options->codec;
	wanted.zstd_level = options->zstd_level;
	wanted.background_rate = options->background_rate;
	wanted.capacity = options->capacity;
	wanted.memtable_size = options->memtable_size;
	wanted.segment_size = options->segment_size;
	wanted.table_size = options->table_size;
	wanted.parity = options->parity;
	r = options_check_ranges(&wanted, error);
	if (r < 0)
		return r;

	r = env_writable(db->env) ?: retune(db, &wanted);
	return r < 0 ? error_set(error, r, "cannot change the options: %s", lsm_strerror(r)) : 0;
}

int lsm_tree_create(struct lsm *db, unsigned tree)
{
	if (tree >= db->env->tree_limit)
		return -EINVAL;
	return tree < db->env->tree_count ? 0 : version_set_create_tree(db->versions, tree);
}

int lsm_config_set(struct lsm *db, const char *text)
{
	if (strlen(text) > LSM_CONFIG_MAX)
		return -E2BIG;
	return env_writable(db->env) ?: version_set_store_config(db->versions, text);
}

int lsm_feature_require(struct lsm *db, const char *name)
{
	return env_writable(db->env) ?: version_set_require_feature(db->versions, name);
}

static void start_config(struct lsm_config *config, const struct file_id *store)
{
	_Static_assert(sizeof(*store) == sizeof(config->store_id), "an id fills its field");

	memset(config, 0, sizeof(*config));
	memcpy(config->store_id, store, sizeof(*store));
}

void lsm_config_get(struct lsm *db, struct lsm_config *ret)
{
	start_config(ret, &db->env->store);
	version_set_copy_config(db->versions, ret->text);
}

static int read_config(const char *path, const struct lsm_options *given, struct lsm_config *ret,
		       struct lsm_error *error)
{
	CLEANUP(catalog_freep) struct catalog *catalog = calloc(1, sizeof(*catalog));
	CLEANUP(db_freep) struct lsm *db = NULL;
	struct lsm_options options = *given;
	struct manifest_state state;
	int r;

	options.read_only = options.unlocked = true;
	options.create = options.io_uring = false;
	r = catalog ? db_new(path, &options, false, &db, error) : -ENOMEM;
	if (r != 0)
		return r;

	r = manifest_load(db->env->storage, options.key, &state, catalog, error);
	if (r != 0)
		return r;

	start_config(ret, &state.store);
	slice_copy_to(features_config(&catalog->features).text, ret->text);
	return 0;
}

int lsm_config_read(const char *path, const struct lsm_options *options, struct lsm_config *ret,
		    struct lsm_error *error)
{
	struct lsm_error cause = { "" };
	int r = path || options->storage ? read_config(path, options, ret, &cause) : -EINVAL;

	return error_explain(error, r, path, NULL, &cause);
}
