/* push and pull. */
#include "base/size.h"
#include "fs_snapshot.h"
#include "lsm_directory.h"
#include "lsmctl/commands.h"
#include "lsmctl/config.h"
#include "lsmctl/output.h"
#include "lsmctl/store.h"
#include "lsmctl/target.h"
#include "optional_text.h"
#include "remote_access.h"

#include <inttypes.h>

struct transfer_summary {
	struct lsm_transfer_result result;
	struct lsm_object_traffic traffic;
};

static int print_outcome_json(const char *url, const struct transfer_summary *outcome)
{
	const struct lsm_transfer_result *result = &outcome->result;
	const struct lsm_object_traffic *traffic = &outcome->traffic;
	int r = print_json(json_pack(
		"{so sI sI sI sI sI sI sI sI}", "url", json_of_name(url), "files",
		(json_int_t)result->files, "bytes", (json_int_t)result->bytes, "moved_files",
		(json_int_t)result->moved_files, "moved_bytes", (json_int_t)result->moved_bytes,
		"deleted_objects", (json_int_t)result->deleted_objects, "requests",
		(json_int_t)traffic->requests, "sent_bytes", (json_int_t)traffic->sent_bytes,
		"received_bytes", (json_int_t)traffic->received_bytes));

	return r < 0 ? fail(r, "out of memory") : 0;
}

static void print_moved(const struct transfer_summary *outcome)
{
	const struct lsm_transfer_result *result = &outcome->result;

	printf("%" PRIu64 " of %" PRIu64 " files, %s of %s, in %" PRIu64 " requests",
	       result->moved_files, result->files, size_format(result->moved_bytes).text,
	       size_format(result->bytes).text, outcome->traffic.requests);
	if (result->deleted_objects > 0)
		printf("; deleted %" PRIu64 " dead objects", result->deleted_objects);
	putchar('\n');
}

static int take_record(void *context, const struct fs_record *record)
{
	struct transfer_summary *outcome = context;
	const uint64_t *n = record->numbers;

	if (record->kind == FS_RECORD_TRAFFIC)
		outcome->traffic = (struct lsm_object_traffic){ n[0], n[1], n[2] };
	if (record->kind == FS_RECORD_PUSHED)
		outcome->result = (struct lsm_transfer_result){
			.committed = n[0],
			.files = n[1],
			.bytes = n[2],
			.moved_files = n[3],
			.moved_bytes = n[4],
			.deleted_objects = n[5],
		};
	return 0;
}

static uint64_t grace_s(const struct arguments *arguments, uint64_t otherwise)
{
	return arguments->grace_ms == UINT64_MAX ? otherwise : (arguments->grace_ms + 999) / 1000;
}

static int hand_over(const struct target *target, const struct remote_access *access,
		     struct call *call)
{
	CLEANUP(buffer_release) struct buffer client = { 0 };

	remote_access_export(access, S3_KEYS, &client);
	if (client.failed)
		return fail(-ENOMEM, "out of memory");
	if (client.size > sizeof(call->request.data))
		return fail(-E2BIG, "the session token is too long to hand to the daemon; unmount, "
				    "and push the store");

	slice_copy_to(buffer_slice(&client), call->request.data);
	call->request.data_size = (uint32_t)client.size;
	return target_call(target, call);
}

static int push_mounted(const struct arguments *arguments, struct remote_access *access,
			const struct fs_mount *mount, struct transfer_summary *outcome)
{
	CLEANUP(target_close) struct target target = { 0 };
	struct call call = {
		.request = { .command = FS_COMMAND_PUSH,
			     .numbers = { arguments->takeover, grace_s(arguments, UINT64_MAX) } },
		.doing = "push",
		.phase = "pushing",
		.on_record = take_record,
		.context = outcome,
	};
	struct lsm_error error;
	int r = target_open_mount(&target, mount);

	if (r >= 0)
		r = target_write_back(&target);
	if (r < 0)
		return r;

	r = remote_access_refresh(access, &error);
	if (r < 0)
		return fail(r, "%s", escape(error.message).text);

	/* The daemon cannot renew keys that run out during a long push, but the push can resume. */
	while ((r = hand_over(&target, access, &call)) == -EACCES &&
	       remote_access_refresh(access, &error) > 0)
		complain("going on with new keys");
	return r;
}

static int push_unmounted(const struct arguments *arguments, struct remote_access *access,
			  const struct configured_store *configured, const struct options *stored,
			  struct transfer_summary *outcome)
{
	const char *store = configured->path;
	CLEANUP(remote_access_release) struct remote_access own = { 0 };
	struct lsm_transfer_options *how = &access->remote.transfer;
	struct lsm_objects *objects = access->remote.objects;
	struct phase_progress shown = { .phase = "pushing" };
	struct lsm_error error = { "" };
	struct fs_options options = stored->fs;
	struct fs *fs;
	int closed, r;

	/* Its evicted files may be in another bucket than this one. */
	options.lsm.key = configured->key;
	remote_access_init(&own, NULL, NULL);
	remote_access_directory(&own, store, &options.lsm);
	r = fs_open(store, &options, &fs, &error);
	if (r < 0)
		return fail(r, "cannot push: %s", escape(error.message).text);

	how->takeover = arguments->takeover;
	how->grace_s = grace_s(arguments, (stored->remote.grace_ms + 999) / 1000);
	how->transfers = stored->remote.transfers;
	progress_init(&shown.progress);
	r = lsm_push(fs_store(fs), objects, how, phase_progress_show, &shown, &outcome->result,
		     &error);
	progress_clear(&shown.progress);
	objects->ops->traffic(objects, &outcome->traffic);
	closed = fs_close(fs);
	if (r < 0)
		return fail(r, "cannot push: %s", escape(error.message).text);

	fs_store_forget_unsent(store);
	if (closed < 0)
		return fail(closed, "pushed, but closing %s failed: %s; run lsmfsck",
			    escape(store).text, lsm_strerror(closed));
	return 0;
}

static int open_bucket(struct remote_access *access, const struct arguments *arguments,
		       struct s3_settings place)
{
	struct lsm_error error;
	int r;

	remote_access_init(access, arguments->endpoint ?: place.endpoint,
			   arguments->credentials ?: place.credentials);
	r = remote_access_open(access, place.url, &error);
	return r != 0 ? fail(-EINVAL, "%s", escape(error.message).text) : 0;
}

/* The last remote, if this user has pushed this very store there. `info` holds its texts. */
static int recall_destination(const struct configured_store *store, struct lsm_remote_info *info,
			      struct s3_settings *ret)
{
	struct lsm_error error;
	int r = lsm_remote_info(store->path, info, &error);
	bool is_approved = r > 0 && fs_approval_exists(store->home, store->path, info->settings);

	if (r < 0)
		return fail(r, "%s", escape(error.message).text);

	*ret = r > 0 ? remote_access_split_saved(info->settings) : (struct s3_settings){ 0 };
	if (!ret->url)
		return fail(-EINVAL,
			    "%s has no remote yet; name a directory, or s3://BUCKET/PREFIX",
			    escape(store->path).text);
	if (!is_approved)
		return fail(
			-EPERM,
			"%s knows the remote %s, but you have not pushed it there from this place; "
			"name the destination once",
			escape(store->path).text, escape(ret->url).text);
	return 0;
}

/* The one that is named, else the store's `remote`, else the last. It borrows from its inputs. */
static int open_destination(struct remote_access *access, const struct arguments *arguments,
			    const struct configured_store *store,
			    const struct remote_options *remote, struct lsm_remote_info *info)
{
	struct s3_settings place = { .url = arguments->operands[1] };
	struct lsm_error error;
	int r = 0;

	if (remote->url[0] && (!place.url || strcmp(place.url, remote->url) == 0))
		place = (struct s3_settings){ remote->url, unless_empty(remote->endpoint),
					      .credentials = unless_empty(remote->credentials) };
	else if (!place.url)
		r = recall_destination(store, info, &place);
	if (r == 0 && remote_check_apart(place.url, store->path, NULL, &error) < 0)
		return fail(-EINVAL, "%s", escape(error.message).text);
	return r ?: open_bucket(access, arguments, place);
}

/* A --create that stays in a script must not start over under an empty mount point. */
static int create_destination(const struct arguments *arguments,
			      const struct configured_store *store,
			      const struct remote_access *access)
{
	const char *path = access->remote.objects->url;
	struct lsm_error error;
	int r;

	if (!arguments->create || !remote_is_directory(path))
		return 0;
	if (!arguments->takeover && !lsm_directory_is_backup(path) &&
	    fs_approval_exists(store->home, store->path, access->settings))
		return fail(-EEXIST,
			    "the backup that %s had at %s is not there; mount its disk, or add "
			    "--takeover to start another",
			    escape(store->path).text, escape(path).text);

	r = lsm_directory_create(path, &error);
	return r < 0 ? fail(r, "%s", escape(error.message).text) : 0;
}

static void remember_destination(const struct configured_store *store,
				 const struct remote_access *access)
{
	int r = fs_approval_add(store->home, store->path, access->settings);

	if (r < 0)
		complain("cannot remember where %s is pushed: %s; keep naming the destination",
			 escape(store->path).text, strerror(-r));
}

/* Before the first push, only the second operand shows it. */
static bool operands_are_swapped(const struct arguments *arguments)
{
	CLEANUP(freep) char *first = NULL;
	CLEANUP(freep) char *second = NULL;
	const char *const *operands = (const char *const *)arguments->operands;
	struct lsm_error error;

	if (names_remote(operands[0]))
		return true;
	if (!operands[1] || names_remote(operands[1]) ||
	    (fs_store_resolve(operands[0], &first, &error) >= 0 && fs_store_exists(first)))
		return false;
	return fs_store_resolve(operands[1], &second, &error) >= 0 && fs_store_exists(second);
}

int run_push(const struct arguments *arguments)
{
	CLEANUP(configured_store_release) struct configured_store store = { 0 };
	CLEANUP(remote_access_release) struct remote_access access = { 0 };
	struct transfer_summary outcome = { 0 };
	struct lsm_remote_info last;
	struct options options;
	const char *url;
	int r;

	if (operands_are_swapped(arguments))
		return fail(-EINVAL,
			    "the store comes first: lsmctl push MOUNTPOINT|STORE DIRECTORY|URL");

	options_init(&options);
	r = configured_store_find(&store, arguments, false);
	/* A daemon of release 0.1 cannot be asked, and any other knows its own grace period. */
	if (r == 0 && !(store.mount && arguments->operands[1]))
		r = configured_store_options(&store, &options);
	if (r == 0)
		r = open_destination(&access, arguments, &store, &options.remote, &last)
			    ?: create_destination(arguments, &store, &access);
	if (r == 0)
		r = store.mount ? push_mounted(arguments, &access, store.mount, &outcome)
				: push_unmounted(arguments, &access, &store, &options, &outcome);
	if (r != 0)
		return r;

	remember_destination(&store, &access);
	url = access.remote.objects->url;
	if (arguments->json)
		return print_outcome_json(url, &outcome);

	printf("%s is up to date: sent ", escape(url).text);
	print_moved(&outcome);
	return 0;
}

int run_pull(const struct arguments *arguments)
{
	CLEANUP(fs_key_freep) struct lsm_master_key *key = NULL;
	CLEANUP(remote_access_release) struct remote_access access = { 0 };
	CLEANUP(freep) char *path = NULL;
	struct phase_progress shown = { .phase = "pulling" };
	struct lsm_pull_options how = {
		.snapshot = arguments->snapshot,
		.evicted = arguments->evicted,
		.progress = phase_progress_show,
		.progress_context = &shown,
		.salvage = arguments->salvage,
	};
	struct lsm_error error = { "" };
	struct transfer_summary outcome = { 0 };
	struct lsm_objects *objects;
	struct fs_options options;
	int r = arguments->snapshot ? snapshot_check_name(arguments->snapshot) : 0;

	if (names_remote(arguments->operands[1]))
		return fail(-EINVAL,
			    "the backup or the URL comes first: lsmctl pull DIRECTORY|URL STORE");
	if (r == 0)
		r = open_bucket(&access, arguments,
				(struct s3_settings){ .url = arguments->operands[0] });
	if (r != 0)
		return r;

	r = fs_path_canonical(arguments->operands[1], &path);
	if (r < 0)
		return fail(r, "cannot pull to %s: %s", escape(arguments->operands[1]).text,
			    strerror(-r));

	objects = access.remote.objects;
	if (remote_check_apart(objects->url, path, NULL, &error) < 0)
		return fail(-EINVAL, "%s", escape(error.message).text);

	r = fs_key_unlock_remote(&arguments->key, objects, &key, &error);
	if (r < 0)
		return fail(r, "%s: cannot pull: %s", escape(path).text, error.message);

	how.settings = access.settings;
	fs_options_init(&options);
	options.lsm.key = key;
	options.lsm.on_event = phase_progress_warn;
	options.lsm.event_context = &shown;
	progress_init(&shown.progress);
	r = fs_pull(objects, path, &options, how, &outcome.result, &error);
	progress_clear(&shown.progress);
	if (r < 0)
		return fail(r, "%s", escape(error.message).text);

	store_remember(path);
	if (outcome.result.damaged_files > 0)
		return fail(
			-EUCLEAN,
			"%s holds all that is left of the push of %s, but %" PRIu64
			" of its %" PRIu64 " objects are damaged or missing; run `lsmfsck -y` "
			"on it before you mount it, and keep the report, which names what is lost",
			escape(path).text, time_format(outcome.result.time_ns).text,
			outcome.result.damaged_files, outcome.result.files);

	objects->ops->traffic(objects, &outcome.traffic);
	if (arguments->json)
		return print_outcome_json(objects->url, &outcome);

	printf("%s holds the push of %s: fetched ", escape(path).text,
	       time_format(outcome.result.time_ns).text);
	print_moved(&outcome);
	return 0;
}
