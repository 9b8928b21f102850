/* Checks a store as a whole: its manifest, its log, and each of its files. */
#include "check/check.h"
#include "check/healing.h"
#include "check/keyless.h"
#include "check/misnamed.h"
#include "check/scrub.h"
#include "db/aside.h"
#include "db/stale.h"
#include "env/explain.h"
#include "remote/fetch/bucket.h"
#include "remote/fetch/tier.h"

/* What is wrong with a copy of the manifest, or NULL. */
static const char *judge_copy(const struct recovery *recovery, size_t number)
{
	const struct manifest_state *state = &recovery->manifest;
	const struct manifest_copy *copy = &state->copies[number];

	/* A new store's copies are made one after the other. */
	if (copy->error == -ENOENT)
		return state->edits > 1 ? "is missing" : NULL;
	if (copy->error < 0)
		return copy->error == -EUCLEAN ? "is damaged" : "cannot be read";
	if (copy->edits < state->copies[!number].synced_edits)
		return "lacks edits that were synced";
	if (recovery->had_catalog)
		return NULL;
	return recovery->rebuilt ? "does not agree with the other copy" : NULL;
}

/* Both copies are named, so that a repair keeps both. */
static int check_fit(struct check *check)
{
	const struct recovery *recovery = check->recovery;
	struct file_identity file = { .kind = FILE_MANIFEST };
	struct lsm_problem problem = error_of(LSM_PROBLEM_MANIFEST, 0, AFFECTS_UNKNOWN);
	int r = 0;

	for (; file.number < MANIFEST_COPIES && r == 0; file.number++) {
		if (recovery->manifest.copies[file.number].edits == 0)
			continue;
		if (recovery->verdict != VERDICT_FITS)
			r = check_report(check, &file, problem, "%s %s",
					 stale_phrase(recovery->verdict), recovery->witness.text);
		else
			r = check_report(
				check, &file, problem,
				"lists %s, which is missing or short; the log can stand in%s",
				recovery->witness.text,
				recovery->tables_replaced > 0 ? ", but only for the newest keys"
							      : "");
	}
	return r;
}

int check_manifest_copies(struct check *check)
{
	const struct recovery *recovery = check->recovery;
	struct lsm_affected affected = recovery->rebuilt ? AFFECTS_UNKNOWN : AFFECTS_NOTHING;
	int r = 0;

	for (size_t i = 0; i < MANIFEST_COPIES && r == 0; i++) {
		const struct manifest_copy *copy = &recovery->manifest.copies[i];
		const char *phrase = judge_copy(recovery, i);

		if (copy->error < 0 && copy->error != -ENOENT && !error_is_damage(copy->error))
			return copy->error;
		if (phrase)
			r = check_report(
				check,
				&(struct file_identity){ .kind = FILE_MANIFEST, .number = i },
				error_of(LSM_PROBLEM_MANIFEST, copy->valid_size, affected), "%s",
				phrase);
	}
	return r;
}

static int check_manifest(struct check *check)
{
	const struct recovery *recovery = check->recovery;
	const struct catalog *catalog = &recovery->catalog;
	int r = check_manifest_copies(check);

	if (r == 0 && recovery->rebuilt && recovery->had_catalog)
		r = check_fit(check);
	if (r == 0 && recovery->overlapping)
		r = check_report(check, recovery->overlapping,
				 error_of(LSM_PROBLEM_OVERLAP, 0, AFFECTS_UNKNOWN),
				 "overlaps another file that the manifest lists beside it");

	check->result.opens = !recovery->overlapping && recovery->had_catalog &&
			      recovery->verdict == VERDICT_FITS;
	if (r < 0 || catalog->snapshot_count == 0 ||
	    catalog->snapshots[catalog->snapshot_count - 1].sequence <= lsm_sequence(check->db))
		return r;

	check->result.opens = false;
	return check_report(check,
			    &(struct file_identity){ .kind = FILE_SEGMENT,
						     .number = recovery->log.next_segment },
			    error_of(LSM_PROBLEM_MISSING, 0, AFFECTS_UNKNOWN),
			    "the log ends before a snapshot that was taken of it");
}

static int check_log(struct check *check, const struct memtable_set *replayed)
{
	const struct recovery *recovery = check->recovery;
	const struct log_damage *damage = &recovery->log_damage;
	struct lsm_affected affected =
		damage->lost_ops > 0 || damage->unreadable ? AFFECTS_UNKNOWN : AFFECTS_NOTHING;
	struct lsm *db = check->db;
	struct file_identity file = { .kind = FILE_SEGMENT };
	int r = 0;

	check->result.opens &= damage->count == 0;
	for (size_t i = 0; i < damage->count && r == 0; i++) {
		uint64_t offset = address_offset(damage->addresses[i]);

		file.number = address_segment(damage->addresses[i]);
		if (offset == FOREIGN_SEGMENT_OFFSET)
			r = check_report(check, &file, error_of(LSM_PROBLEM_LOG, 0, affected),
					 FOREIGN_SEGMENT_PHRASE);
		else if (listing_has(&recovery->listing, FILE_SEGMENT, file.number))
			r = check_report(check, &file, error_of(LSM_PROBLEM_LOG, offset, affected),
					 "%s damaged",
					 offset > 0 ? "synced records are" : "header is");
		else
			r = check_report(check, &file, error_of(LSM_PROBLEM_MISSING, 0, affected),
					 "is missing");
	}

	file.number = version_set_counters(db_versions(db)).replay_segment;
	check->result.value_files += recovery->log.next_segment - file.number;
	check->result.entries += lsm_sequence(db) - version_set_counters(db_versions(db)).last_seq -
				 damage->lost_ops;
	return r ?: check_memtable_values(check, replayed);
}

/* A file that is condemned and still in use. */
static int check_interruptions(struct check *check)
{
	const struct recovery *recovery = check->recovery;
	const struct listing *listing = &recovery->listing;
	int r = 0;

	for (size_t i = 0; i < listing->damaged_count && r == 0; i++) {
		const struct listed_file *file = &listing->damaged[i];
		bool in_log = file->kind == FILE_SEGMENT &&
			      file->number >=
				      version_set_counters(db_versions(check->db)).replay_segment &&
			      file->number < recovery->log.next_segment;

		if (listing_has(listing, file->kind, file->number) &&
		    (in_log || catalog_find(&recovery->catalog, file->kind, file->number)))
			r = aside_is_condemned(db_env(check->db)->storage, listing, file);
		if (r > 0)
			r = check_report(check,
					 &(struct file_identity){ .kind = file->kind,
								  .number = file->number },
					 error_of(LSM_PROBLEM_MISMATCH, 0, AFFECTS_NOTHING),
					 "was found damaged by a repair that did not finish");
	}
	return r;
}

static int check_value_files(struct check *check, const struct read_state *read_state)
{
	CLEANUP(freep) struct value_file **files = NULL;
	size_t count = 0;
	int r = value_store_list(db_values(check->db), &files, &count);

	for (size_t i = 0; i < count && r == 0; i++) {
		uint64_t errors = check->result.errors;

		r = check_value_file(check, files[i]);
		/* Only for a repair: a verification reports what an open store could not read. */
		if (r == 0 && check->result.errors > errors &&
		    files[i]->info.identity.kind == FILE_PACK &&
		    !db_env(check->db)->options.read_only)
			r = pack_salvage(check, read_state, files[i]);
	}
	return r;
}

/* A pull refuses an object that is damaged anywhere, even in bytes that nothing refers to. */
int check_objects(struct check *check)
{
	struct lsm_storage *storage = db_env(check->db)->storage;
	const struct head *head = check->how.quick ? NULL : bucket_head(storage);
	size_t count = head ? head->file_count : 0;
	int r = 0;

	for (size_t i = 0; i < count; i++)
		check->total += head->files[i].size;

	for (size_t i = 0; i < count && r == 0; i++) {
		const struct head_file *file = &head->files[i];
		struct lsm_problem problem = { .severity = LSM_SEVERITY_ERROR };
		struct lsm_error cause = { "" };

		r = bucket_test_object(storage, file, &cause);
		if (r != 0 && r != -ESTALE && r != -EUCLEAN)
			return error_set(check->recovery->error, r, "%s", cause.message);

		problem.kind = r == -ESTALE ? LSM_PROBLEM_MISSING : LSM_PROBLEM_MISMATCH;
		if (r != 0)
			r = check_report(check,
					 &(struct file_identity){ .kind = file->kind,
								  .number = file->number },
					 problem, "its object %s is %s, so a pull would fail",
					 object_name_of(&file->object).text,
					 r == -ESTALE ? "missing" : "damaged");
		if (r == 0)
			r = check_advance(check, file->size);
	}
	return r;
}

static void count_work(struct check *check, const struct version *version)
{
	check->result.evicted_files = tier_evicted_files(remote_of(check->db)->tier);
	for (size_t i = 0; i < version->table_count; i++) {
		const struct table_handle *handle = version->tables[i].handle;

		check->total += table_handle_size(handle);
		check->total += check->how.quick ? 0 : handle->summary.ref_bytes;
	}
}

static int check_tables(struct check *check, const struct version *version)
{
	int r = check_losses(check, &version->losses);

	for (size_t i = 0; i < version->table_count && r == 0; i++)
		r = check_table(check, version->tables[i].handle);
	return r ?: check_advance(check, check->total);
}

int check_store(struct check *check)
{
	CLEANUP(read_state_unrefp) struct read_state *read_state = NULL;
	struct lsm *db = check->db;
	int r = recovery_build_state(check->recovery);

	if (r < 0)
		return r;

	read_state = read_state_acquire(db_versions(db), NULL);
	count_work(check, read_state->version);
	check->total += check->how.quick ? 0 : read_state->memtable_sets[0]->log_bytes;
	r = check_objects(check);
	if (r == 0)
		r = check_slots(check) ?: check_manifest(check);
	if (r == 0)
		r = check_interruptions(check) ?: check_put_back(check);
	if (r == 0)
		r = healing_check_all(check, read_state->version)
			    ?: check_value_files(check, read_state);
	if (r == 0)
		r = check_log(check, read_state->memtable_sets[0]);
	if (r == 0)
		r = check_tables(check, read_state->version);
	return r < 0 ? r : healing_check_suspects(check, read_state->version);
}

static int open_shared(struct check *check, const char *path, const struct lsm_options *options,
		       struct lsm_error *error)
{
	struct lsm_options own = *options;

	own.read_only = true;
	return check_open(check, path, &own, error);
}

int lsm_verify(const char *path, const struct lsm_options *options,
	       const struct lsm_verify_options *how, struct lsm_verify_result *ret,
	       struct lsm_error *error)
{
	struct lsm_error cause = { "" };
	CLEANUP(check_release) struct check check = { 0 };
	int r;

	if (how && CHECK_RESERVED(how, error) < 0)
		return -EINVAL;
	if (how)
		check.how = *how;
	r = open_shared(&check, path, options, &cause);
	if (r == 0)
		r = misnamed_check(&check) ?: check_store(&check);
	else if (r == -ENOKEY)
		r = check_without_key(&check);
	if (r == 0 && ret)
		*ret = check.result;
	return error_explain(error, r, path, NULL, &cause);
}

static int scrub_store(struct check *check)
{
	struct lsm *db = check->db;
	CLEANUP(read_state_unrefp)
	struct read_state *read_state = read_state_acquire(db_versions(db), NULL);
	const struct version *version = read_state->version;
	int r;

	count_work(check, version);
	if (!check->how.quick)
		check->total += value_store_bytes_from(
			db_values(db), read_state_oldest(read_state)->first_segment, UINT64_MAX);
	r = scrub_deleted_files(check);
	if (r == 0 && !check->how.recovery_only)
		r = healing_check_all(check, version);
	if (r == 0)
		r = scrub_slots(check) ?: scrub_manifest(check) ?: scrub_log(check, read_state);
	/* After the log, whose mending adds its segments to the listed files. */
	if (r == 0)
		r = scrub_files(check);
	if (r == 0 && !check->how.recovery_only)
		r = check_tables(check, version) ?: healing_check_suspects(check, version);
	return r;
}

int lsm_scrub(struct lsm *db, const struct lsm_verify_options *how, struct lsm_verify_result *ret)
{
	CLEANUP(check_release) struct check check = { .db = db, .result.opens = true };
	int r = 0;

	if (how && CHECK_RESERVED(how, NULL) < 0)
		return -EINVAL;
	if (how)
		check.how = *how;
	if (check.how.heal)
		r = healing_begin_scrub(&check) ?: scrub_losses(&check);
	if (r == 0)
		r = scrub_store(&check);
	if (r == 0 && ret)
		*ret = check.result;
	return r;
}

static bool is_clean(const struct recovery *recovery)
{
	const struct listing *listing = &recovery->listing;
	size_t listed = 0;

	if (recovery->rebuilt)
		return false;
	for (size_t i = 0; i < MANIFEST_COPIES; i++) {
		const struct manifest_copy *copy = &recovery->manifest.copies[i];

		if (copy->error < 0 || judge_copy(recovery, i) || copy->valid_size != copy->size)
			return false;
	}
	for (size_t i = 0; i < listing->count; i++) {
		const struct listed_file *file = &listing->files[i];

		if (file->kind == FILE_SEGMENT &&
		    file->number >= recovery->catalog.counters.replay_segment)
			return false;
		listed += catalog_find(&recovery->catalog, file->kind, file->number) != NULL;
	}
	for (size_t i = 0; i < listing->witness_count; i++)
		if (address_segment(listing->witnesses[i].address) >=
		    recovery->catalog.counters.replay_segment)
			return false;
	for (size_t i = 0; i < listing->damaged_count; i++)
		if (listing_has(listing, listing->damaged[i].kind, listing->damaged[i].number))
			return false;
	return listed == recovery->catalog.file_count;
}

int lsm_closed_cleanly(const char *path, const struct lsm_options *options, struct lsm_error *error)
{
	struct lsm_error cause = { "" };
	CLEANUP(check_release) struct check check = { 0 };
	int r = open_shared(&check, path, options, &cause);

	return r < 0 ? error_explain(error, r, path, NULL, &cause) : is_clean(check.recovery);
}
