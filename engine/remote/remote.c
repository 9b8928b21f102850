#include "remote/remote.h"

#include "db/db.h"
#include "remote/continuous/pusher.h"
#include "remote/fetch/tier.h"
#include "remote/ties.h"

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
	}
	return options;
}

void remote_init(struct lsm *db)
{
	lsm_remote_options_init(&db->remote.options);
	pthread_mutex_init(&db->remote.push_mutex, NULL);
	pthread_mutex_init(&db->remote.ties_mutex, NULL);
}

int remote_prepare(struct lsm *db, const struct lsm_remote_options *given)
{
	struct remote *remote = &db->remote;

	if (given)
		remote->options = *given;
	if (given && given->transfer.settings) {
		remote->settings = strdup(given->transfer.settings);
		remote->options.transfer.settings = remote->settings;
		if (!remote->settings)
			return -ENOMEM;
	}
	return tier_insert(&db->context, &remote->options, &remote->tier);
}

void remote_release(struct lsm *db)
{
	if (db->remote.tier)
		tier_remove(db->remote.tier);
	free(db->remote.settings);
	pthread_mutex_destroy(&db->remote.ties_mutex);
	pthread_mutex_destroy(&db->remote.push_mutex);
}

/* The remote that holds the evicted files, or else the last that was used; NULL if not known. */
static int find_tie(struct lsm_storage *storage, struct tier *tier, struct ties *ties,
		    const struct tie **ret)
{
	struct file_id home;
	int r = ties_load(storage, ties);

	if (r == 0 && tier)
		r = tier_find_remote(tier, &home);
	*ret = r > 0 ? ties_find(ties, &home) : ties->items;
	return MIN(r, 0);
}

int remote_refuse_evicted(struct lsm *db, struct lsm_error *error)
{
	CLEANUP(ties_release) struct ties ties = { 0 };
	struct lsm_remote_status status = { 0 };
	const struct tie *tie;
	int r;

	tier_report(db->remote.tier, &status);
	if (status.evicted_files == 0)
		return 0;

	r = find_tie(db->context.storage, db->remote.tier, &ties, &tie);
	return r
		       ?: error_set(error, -EREMOTE,
				    "%" PRIu64
				    " of its files are evicted to %s; open it with that remote",
				    status.evicted_files, tie ? tie->url : "object storage");
}

uint64_t local_file_bytes(struct lsm *db)
{
	return minus_or_zero(space_used(db->context.space), tier_evicted_bytes(db->remote.tier));
}

int remote_start_writing(struct lsm *db)
{
	uint64_t local_size = db->remote.options.local_size, usable;
	struct tier *tier = db->remote.tier;
	struct host_space host;
	int r;

	if (!tier)
		return 0;

	r = storage_space(db->context.storage, &host);
	if (r != 0)
		return r;

	usable = host.available + local_file_bytes(db);
	return tier_start_writing(tier,
				  MIN(local_size ? local_size / CACHE_SHARE : CACHE_SIZE_DEFAULT,
				      usable / CACHE_SHARE));
}

int remote_note_loss(struct lsm *db)
{
	WITH_MUTEX(&db->remote.ties_mutex);
	db->remote.losses++;
	return ties_note_undoing(&db->context, 0);
}

bool remote_is_reachable(struct lsm *db)
{
	return db->remote.tier && line_is_up(tier_line(db->remote.tier), NULL);
}

void lsm_remote_status(struct lsm *db, struct lsm_remote_status *ret)
{
	struct lsm_objects *objects = db->remote.options.objects;

	*ret = (struct lsm_remote_status){ 0 };
	tier_report(db->remote.tier, ret);
	if (objects)
		objects->ops->traffic(objects, &ret->traffic);
	ret->local_bytes = local_file_bytes(db) + space_held(db->context.space) + ret->cache_bytes;
	if (db->remote.pusher)
		pusher_report(db->remote.pusher, ret);
}

int lsm_remote_info(const char *path, struct lsm_remote_info *ret, struct lsm_error *error)
{
	CLEANUP(storage_freep) struct lsm_storage *directory = NULL;
	CLEANUP(ties_release) struct ties ties = { 0 };
	struct lsm_remote_options options = remote_options_offline(NULL);
	struct lsm_remote_status status = { 0 };
	struct context context = { 0 };
	const struct tie *tie = NULL;
	struct tier *tier = NULL;
	int r = posix_storage_new(path, false, false, &directory);

	context.storage = directory;
	if (r == 0)
		r = tier_insert(&context, &options, &tier);
	if (r == 0)
		r = find_tie(directory, tier, &ties, &tie);
	tier_report(tier, &status);
	if (tier)
		tier_remove(tier);
	if (r != 0)
		return error_set(error, r, "%s: %s", path, lsm_strerror(r));
	if (!tie && status.evicted_files == 0)
		return 0;

	*ret = (struct lsm_remote_info){ .evicted_files = status.evicted_files };
	snprintf(ret->settings, sizeof(ret->settings), "%s", tie ? tie->settings : "");
	return 1;
}
