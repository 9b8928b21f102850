#include "remote/remote.h"

#include "env/explain.h"
#include "remote/fetch/backup_source.h"
#include "remote/fetch/tier.h"

#include <inttypes.h>
#include <stdio.h>

#define LOCAL_SIZE_MIN MIB
/* For a store that has evicted files and evicts no more. */
#define CACHE_SIZE_DEFAULT GIB

void lsm_transfer_options_init(struct lsm_transfer_options *options)
{
	*options = (struct lsm_transfer_options){ .transfers = 8, .grace_s = UINT64_C(24) * 3600 };
}

int transfer_options_check(const struct lsm_transfer_options *options, struct lsm_error *error)
{
	if (options->transfers < 1 || options->transfers > LSM_TRANSFERS_MAX)
		return error_set(error, -EINVAL, "transfers must be from 1 to %d, not %u",
				 LSM_TRANSFERS_MAX, options->transfers);
	if (options->settings && strlen(options->settings) > LSM_SETTINGS_MAX)
		return error_set(error, -EINVAL, "a remote's settings may have at most %d bytes",
				 LSM_SETTINGS_MAX);
	if (options->grace_s > UINT32_MAX)
		return error_set(error, -EINVAL, "grace_s must be at most %u", UINT32_MAX);
	return CHECK_RESERVED(options, error);
}

void lsm_remote_options_init(struct lsm_remote_options *options)
{
	*options = (struct lsm_remote_options){ .push_interval_ms = 60000, .close_wait_ms = 60000 };
	lsm_transfer_options_init(&options->transfer);
}

int remote_options_check(const struct lsm_options *options, struct lsm_error *error)
{
	const struct lsm_remote_options *remote = options->remote;

	if (!remote)
		return 0;
	if (CHECK_RESERVED(remote, error) < 0)
		return -EINVAL;
	if (remote->push && (!remote->objects || options->read_only))
		return error_set(error, -EINVAL,
				 "pushing needs a remote, and a store that is not read_only");
	if (remote->local_size > 0 && !remote->push)
		return error_set(error, -EINVAL, "local_size needs a remote to push to");
	if (remote->local_size > 0 && remote->local_size < LOCAL_SIZE_MIN)
		return error_set(error, -EINVAL, "local_size must be at least 1 MiB");
	return remote->push ? transfer_options_check(&remote->transfer, error) : 0;
}

struct lsm_remote_options remote_options_offline(const struct lsm_remote_options *given)
{
	struct lsm_remote_options options;

	lsm_remote_options_init(&options);
	if (given) {
		options.objects = given->objects;
		options.connect = given->connect;
		options.connect_context = given->connect_context;
		options.no_healing = given->no_healing;
	}
	return options;
}

static void release(void *context)
{
	struct remote *remote = context;

	backup_source_free(remote->source);
	if (remote->tier)
		tier_remove(remote->tier);
	free(remote->settings);
	remote_state_file_release(&remote->state_file);
	free(remote);
}

/* The remote that holds the evicted files, or else the last that was used; NULL if not known. */
static int find_known_remote(struct lsm_storage *storage, struct tier *tier,
			     struct remote_state *remotes, const struct known_remote **ret,
			     struct lsm_error *error)
{
	struct file_id home; /* of the evicted files */
	int r = remote_state_load(storage, remotes, error);

	if (r == 0 && tier)
		r = tier_find_remote(tier, &home);
	*ret = r > 0 ? remote_state_find(remotes, &home) : remotes->items;
	return MIN(r, 0);
}

static int admit(void *context, struct lsm_error *error)
{
	const struct remote *remote = context;
	CLEANUP(remote_state_release) struct remote_state remotes = { 0 };
	uint64_t evicted = tier_evicted_files(remote->tier);
	const struct known_remote *known;
	int r;

	if (remote->has_options || evicted == 0)
		return 0;

	r = find_known_remote(db_env(remote->db)->storage, remote->tier, &remotes, &known, error);
	if (r != 0)
		return r;
	return error_set(error, -EREMOTE,
			 "%" PRIu64 " of its files are evicted to %s; open it with that remote",
			 evicted, known ? known->url : "object storage");
}

uint64_t local_file_bytes(struct lsm *db)
{
	return minus_or_zero(space_used(db_env(db)->space),
			     tier_evicted_bytes(remote_of(db)->tier));
}

int remote_size_cache(struct lsm *db)
{
	uint64_t local_size = remote_of(db)->local_size, usable;
	struct host_space host;
	int r = storage_space(db_env(db)->storage, &host);

	if (r != 0)
		return r;

	usable = host.available + local_file_bytes(db);
	connection_allow_disk_cache(tier_connection(remote_of(db)->tier),
				    MIN(local_size ? local_size / CACHE_SHARE : CACHE_SIZE_DEFAULT,
					usable / CACHE_SHARE));
	return 0;
}

static int start_writing(void *context)
{
	struct remote *remote = context;

	if (!remote->tier)
		return 0;
	return tier_start_writing(remote->tier) ?: remote_size_cache(remote->db);
}

static int note_loss(void *context)
{
	struct remote *remote = context;
	CLEANUP(version_unrefp)
	struct version *version = version_set_current(db_versions(remote->db));

	return remote_state_file_note_loss(&remote->state_file, version->losses.count == 0);
}

static bool is_reachable(void *context)
{
	const struct remote *remote = context;

	return remote->tier && connection_is_up(tier_connection(remote->tier), NULL);
}

static bool is_evicted(void *context, const struct file_identity *file)
{
	return tier_is_evicted(((struct remote *)context)->tier, file);
}

static void note_size(void *context, const struct file_identity *file, uint64_t size)
{
	tier_note_size(((struct remote *)context)->tier, file, size);
}

static int attach(struct lsm *db, const struct lsm_remote_options *given)
{
	struct remote *remote = calloc(1, sizeof(*remote));

	if (!remote)
		return -ENOMEM;

	remote->db = db;
	remote->has_options = given;
	remote_state_file_init(&remote->state_file, db_env(db));
	db_env(db)->remote = (struct remote_hooks){
		.context = remote,
		.admit = admit,
		.note_size = note_size,
		.start_writing = start_writing,
		.is_evicted = is_evicted,
		.is_reachable = is_reachable,
		.note_loss = note_loss,
		.release = release,
	};

	lsm_remote_options_init(&remote->options);
	if (given)
		remote->options = *given;
	remote->objects = remote->options.objects;
	remote->local_size = remote->options.local_size;
	if (given && given->transfer.settings) {
		remote->settings = strdup(given->transfer.settings);
		remote->options.transfer.settings = remote->settings;
		if (!remote->settings)
			return -ENOMEM;
	}
	return tier_insert(db_env(db), &remote->options, &remote->tier);
}

int remote_prepare_store(const char *path, const struct lsm_options *options, bool unfinished,
			 struct lsm **ret, struct lsm_error *error)
{
	CLEANUP(db_freep) struct lsm *db = NULL;
	int r = db_new(path, options, unfinished, &db, error) ?: attach(db, options->remote);

	if (r == 0)
		r = db_prepare(db, remote_of(db)->options.local_size);
	if (r == 0)
		r = backup_source_new(remote_of(db), &remote_of(db)->source);
	if (r == 0)
		*ret = TAKE(db);
	return r;
}

void remote_report(struct lsm *db, struct lsm_remote_status *ret)
{
	struct lsm_objects *objects = remote_of(db)->objects;

	*ret = (struct lsm_remote_status){ 0 };
	tier_report(remote_of(db)->tier, ret);
	if (objects)
		objects->ops->traffic(objects, &ret->traffic);
	ret->local_bytes = local_file_bytes(db) + space_held(db_env(db)->space) + ret->cache_bytes;
}

int lsm_remote_info(const char *path, struct lsm_remote_info *ret, struct lsm_error *error)
{
	CLEANUP(storage_freep) struct lsm_storage *directory = NULL;
	CLEANUP(remote_state_release) struct remote_state remotes = { 0 };
	struct lsm_remote_options options = remote_options_offline(NULL);
	uint64_t evicted;
	struct env env = { 0 };
	const struct known_remote *known = NULL;
	struct lsm_error cause = { "" };
	struct tier *tier = NULL;
	int r = posix_storage_new(path, false, false, &directory);

	env.storage = directory;
	if (r == 0)
		r = tier_insert(&env, &options, &tier);
	if (r == 0)
		r = find_known_remote(directory, tier, &remotes, &known, &cause);
	evicted = tier_evicted_files(tier);
	if (tier)
		tier_remove(tier);
	if (r != 0)
		return error_explain(error, r, path, NULL, &cause);
	if (!known && evicted == 0)
		return 0;

	*ret = (struct lsm_remote_info){ .evicted_files = evicted };
	snprintf(ret->settings, sizeof(ret->settings), "%s", known ? known->settings : "");
	return 1;
}
