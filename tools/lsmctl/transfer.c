/* push and pull. */
#include "base/size.h"
#include "fs_snapshot.h"
#include "lsmctl/commands.h"
#include "lsmctl/output.h"
#include "lsmctl/store.h"
#include "lsmctl/target.h"
#include "s3_access.h"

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

static int push_mounted(const struct arguments *arguments, struct s3_access *access,
			const struct fs_mount *mount, struct transfer_summary *outcome)
{
	CLEANUP(target_close) struct target target = { 0 };
	CLEANUP(buffer_release) struct buffer client = { 0 };
	struct call call = {
		.request = { .command = FS_COMMAND_PUSH,
			     .numbers = { arguments->takeover, grace_s(arguments, UINT64_MAX) } },
		.doing = "push",
		.phase = "pushing",
		.on_record = take_record,
		.context = outcome,
	};
	int r = store_check_key_given(mount->store, &arguments->key)
			?: target_open_mount(&target, mount);

	if (r >= 0)
		r = target_write_back(&target);
	if (r < 0)
		return r;

	s3_export(access->remote.objects, &client);
	if (client.failed)
		return fail(-ENOMEM, "out of memory");
	if (client.size > sizeof(call.request.data))
		return fail(-E2BIG, "the session token is too long to hand to the daemon; unmount, "
				    "and push the store");

	slice_copy_to(buffer_slice(&client), call.request.data);
	call.request.data_size = (uint32_t)client.size;
	return target_call(&target, &call);
}

static int push_unmounted(const struct arguments *arguments, struct s3_access *access,
			  const char *store, struct transfer_summary *outcome)
{
	CLEANUP(fs_key_freep) struct lsm_master_key *key = NULL;
	CLEANUP(s3_access_release) struct s3_access own = { 0 };
	struct lsm_transfer_options *how = &access->remote.transfer;
	struct lsm_objects *objects = access->remote.objects;
	struct phase_progress shown = { .phase = "pushing" };
	struct lsm_error error = { "" };
	struct fs_options options;
	struct fs *fs;
	int closed, r = store_unlock(store, false, &arguments->key, &key);

	if (r < 0)
		return r;

	/* Its evicted files may be in another bucket than this one. */
	fs_options_init(&options);
	options.lsm.key = key;
	s3_access_init(&own, NULL, NULL);
	s3_access_directory(&own, store, &options.lsm);
	r = fs_open(store, &options, &fs, &error);
	if (r < 0)
		return fail(r, "cannot push: %s", escape(error.message).text);

	how->takeover = arguments->takeover;
	how->grace_s = grace_s(arguments, how->grace_s);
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

static int open_bucket(struct s3_access *access, const struct arguments *arguments, const char *url)
{
	struct lsm_error error;
	int r;

	s3_access_init(access, arguments->endpoint, arguments->credentials);
	r = s3_access_open(access, url, &error);
	return r != 0 ? fail(-EINVAL, "%s", escape(error.message).text) : 0;
}

int run_push(const struct arguments *arguments)
{
	CLEANUP(s3_access_release) struct s3_access access = { 0 };
	CLEANUP(fs_mounts_release) struct fs_mounts mounts = { 0 };
	CLEANUP(freep) char *store = NULL;
	struct transfer_summary outcome = { 0 };
	const struct fs_mount *mount;
	const char *url;
	int r;

	if (s3_is_url(arguments->operands[0]))
		return fail(-EINVAL, "the store comes first: lsmctl push MOUNTPOINT|STORE URL");

	r = open_bucket(&access, arguments, arguments->operands[1]);
	if (r == 0)
		r = store_resolve(arguments->operands[0], &store);
	if (r != 0)
		return r;

	r = fs_mounts_read(&mounts);
	if (r < 0)
		return fail(r, "cannot read the table of mounts: %s", strerror(-r));

	mount = fs_mounts_live_of(&mounts, store);
	r = mount ? push_mounted(arguments, &access, mount, &outcome)
		  : push_unmounted(arguments, &access, store, &outcome);
	if (r != 0)
		return r;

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
	CLEANUP(s3_access_release) struct s3_access access = { 0 };
	CLEANUP(freep) char *path = NULL;
	struct phase_progress shown = { .phase = "pulling" };
	struct lsm_pull_options how = {
		.snapshot = arguments->snapshot,
		.evicted = arguments->evicted,
		.progress = phase_progress_show,
		.progress_context = &shown,
	};
	struct lsm_error error = { "" };
	struct transfer_summary outcome = { 0 };
	struct lsm_objects *objects;
	struct fs_options options;
	int r = arguments->snapshot ? snapshot_check_name(arguments->snapshot) : 0;

	if (s3_is_url(arguments->operands[1]))
		return fail(-EINVAL, "the URL comes first: lsmctl pull URL STORE");
	if (r == 0)
		r = open_bucket(&access, arguments, arguments->operands[0]);
	if (r != 0)
		return r;

	r = fs_path_canonical(arguments->operands[1], &path);
	if (r < 0)
		return fail(r, "cannot pull to %s: %s", escape(arguments->operands[1]).text,
			    strerror(-r));

	objects = access.remote.objects;
	r = fs_key_unlock_remote(&arguments->key, objects, &key, &error);
	if (r < 0)
		return fail(r, "%s: cannot pull: %s", escape(path).text, error.message);

	how.settings = access.settings;
	fs_options_init(&options);
	options.lsm.key = key;
	progress_init(&shown.progress);
	r = fs_pull(objects, path, &options, how, &outcome.result, &error);
	progress_clear(&shown.progress);
	if (r < 0)
		return fail(r, "%s", escape(error.message).text);

	objects->ops->traffic(objects, &outcome.traffic);
	if (arguments->json)
		return print_outcome_json(objects->url, &outcome);

	printf("%s holds the push of %s: fetched ", escape(path).text,
	       time_format(outcome.result.time_ns).text);
	print_moved(&outcome);
	return 0;
}
