/*
 * The functions of lsm_fetch.h.
 *
 * The wanted segments are recorded before anything is looked at, so that from then on eviction
 * takes none of them. Each evicted file is then downloaded whole, and put beside its stub.
 */
#include "lsm_fetch.h"

#include "backup/continuous/pusher.h"
#include "backup/fetch/kept.h"
#include "backup/parallel_for.h"
#include "base/size.h"
#include "env/explain.h"
#include "env/health.h"
#include "format/value_ref.h"
#include "remote/fetch/tier.h"
#include "version/pin.h"

struct lsm_fetch {
	struct lsm *db;
	struct kept_set wanted;
};

int lsm_fetch_new(struct lsm *db, struct lsm_fetch **ret)
{
	struct lsm_fetch *fetch = calloc(1, sizeof(*fetch));

	if (!fetch)
		return -ENOMEM;

	fetch->db = db;
	*ret = fetch;
	return 0;
}

void lsm_fetch_free(struct lsm_fetch *fetch)
{
	if (fetch)
		kept_release(&fetch->wanted);
	free(fetch);
}

/* Calls `fn` for each span of the value that is in the log, until that gives other than 0. */
static int for_each_span(const struct lsm_value *value, void *context,
			 int (*fn)(void *context, struct address_range range))
{
	struct ref_reader reader;
	struct span span;
	int r;

	if (value->internal.ref_size == 0)
		return 0;

	r = ref_reader_init(&reader, slice_of(value->internal.ref, value->internal.ref_size));
	while (r >= 0 && (r = ref_reader_next(&reader, &span)) > 0) {
		r = span_is_lost(&span) ? 0 : fn(context, span_range(&span));
		if (r != 0)
			break;
	}
	return r;
}

static int want_range(void *wanted, struct address_range range)
{
	return kept_put(wanted, address_segment(range.start), 1);
}

int lsm_fetch_add(struct lsm_fetch *fetch, const struct lsm_value *value)
{
	return for_each_span(value, &fetch->wanted, want_range);
}

static int range_is_evicted(void *context, struct address_range range)
{
	const struct read_state *state = context;
	const struct remote_hooks *remote = &state->env->remote;
	struct value_location location;
	bool is_evicted;

	if (value_store_locate(state->values, range, &location) < 0)
		return 0;

	is_evicted = remote->is_evicted(remote->context, store_file_identity(location.file));
	store_file_unref(location.file);
	return is_evicted;
}

bool lsm_value_is_evicted(const struct lsm_value *value)
{
	return for_each_span(value, (void *)value->internal.view, range_is_evicted) > 0;
}

/* The evicted files that hold wanted segments, each with a reference. */
struct plan {
	struct lsm *db;
	struct store_file **files;
	size_t count;
	struct lsm_fetch_result result;
};

static void plan_release(struct plan *plan)
{
	while (plan->count > 0)
		store_file_unref(plan->files[--plan->count]);
	free(plan->files);
}

static int find_evicted(struct plan *plan, const struct kept_set *wanted, bool dry_run)
{
	CLEANUP(pin_release) struct pin pin = { 0 };
	struct lsm *db = plan->db;
	/* A dry run need not seal the log, since only committed files are evicted. */
	int r = dry_run ? version_set_pin_committed(db_versions(db), &pin) : db_pin(db, &pin);

	if (r != 0)
		return r;

	plan->files = calloc(pin.value_count + 1, sizeof(void *));
	if (!plan->files)
		return -ENOMEM;

	for (size_t i = 0; i < pin.value_count; i++) {
		struct store_file *file = pin.values[i]->file;

		if (kept_time_of(wanted, &pin.values[i]->info) == 0)
			continue;

		plan->result.held_bytes += store_file_size(file);
		if (tier_is_evicted(remote_of(db)->tier, store_file_identity(file))) {
			plan->result.moved_bytes += store_file_size(file);
			plan->files[plan->count++] = store_file_ref(file);
		}
	}
	return 0;
}

static int check_fit(const struct plan *plan, struct lsm_error *error)
{
	const struct lsm_fetch_result *result = &plan->result;
	struct host_space host;
	int r;

	if (result->held_bytes > result->room_bytes)
		return error_set(
			error, -EFBIG,
			"it takes %s, and a local size of %s keeps only %s of fetched data",
			size_format(result->held_bytes).text,
			size_format(remote_of(plan->db)->local_size).text,
			size_format(result->room_bytes).text);

	r = storage_space(db_env(plan->db)->storage, &host);
	if (r == 0 && result->moved_bytes > host.available)
		return error_set(error, -ENOSPC, "it takes %s, and the store's disk has %s free",
				 size_format(result->moved_bytes).text,
				 size_format(host.available).text);
	return r;
}

static int prepare(struct plan *plan, const struct kept_set *wanted, bool dry_run,
		   struct lsm_error *error)
{
	struct lsm *db = plan->db;
	int r;

	plan->result.room_bytes = pusher_room_to_spare(db);
	WITH_MUTEX(&backup_of(db)->eviction_mutex);
	r = find_evicted(plan, wanted, dry_run) ?: check_fit(plan, error);
	return r != 0 || dry_run || wanted->count == 0 ? r : kept_extend(db_env(db), wanted);
}

static uint64_t file_bytes(void *context, size_t index)
{
	return store_file_size(((struct plan *)context)->files[index]);
}

static int fetch_file(void *context, size_t index, struct lsm_error *error)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	const struct plan *plan = context;
	struct store_file *file = plan->files[index];
	const struct file_identity *identity = store_file_identity(file);
	struct tier *tier = remote_of(plan->db)->tier;
	/* What was live in a retired one is now in a pack on the disk. */
	int r = store_file_is_retired(file) ? 0 : tier_download(tier, identity, &bytes, error);

	if (r <= 0)
		return r;

	WITH_MUTEX(&backup_of(plan->db)->eviction_mutex);
	r = tier_readmit(tier, file, buffer_slice(&bytes));
	health_note_sealed(store_health_of(file));
	if (r == 0)
		return 0;
	return error_set(error, r, "cannot write %s: %s",
			 file_name_of(identity->kind, identity->number).text, lsm_strerror(r));
}

static int fetch_files(struct plan *plan, struct progress *progress, struct lsm_error *error)
{
	struct lsm *db = plan->db;
	unsigned threads =
		db_env(db)->options.manual ? 1 : remote_of(db)->options.transfer.transfers;

	progress->total_bytes = plan->result.moved_bytes;
	return progress_add(progress, 0)
		       ?: parallel_for_run(&(struct parallel_for){ MAX(threads, 1), plan->count,
								   fetch_file, file_bytes, plan,
								   progress },
					   error);
}

int lsm_fetch_run(struct lsm_fetch *fetch, bool dry_run, lsm_progress_fn progress,
		  void *progress_context, struct lsm_fetch_result *ret, struct lsm_error *error)
{
	CLEANUP(plan_release) struct plan plan = { .db = fetch->db };
	struct lsm_error cause = { "" };
	int r = env_writable(db_env(fetch->db)) ?: prepare(&plan, &fetch->wanted, dry_run, &cause);

	if (r == 0 && !dry_run)
		r = fetch_files(&plan, &(struct progress){ progress, .context = progress_context },
				&cause);
	if (r == 0 || r == -EFBIG)
		*ret = plan.result;
	return r ? error_set(error, r, "%s", error_text(&cause, r)) : 0;
}
