#include "check/scrub.h"

#include "db/commit.h"
#include "log/audit.h"

#include <stdio.h>

struct outcome {
	char text[160];
};

/* `mended` is the result of the attempt, and `how` what it did. */
static struct outcome outcome_of(int mended, const char *how)
{
	struct outcome outcome;

	if (mended == 0)
		snprintf(outcome.text, sizeof(outcome.text), "mended: %s", how);
	else
		snprintf(outcome.text, sizeof(outcome.text), "not mended: %s",
			 lsm_strerror(mended));
	return outcome;
}

/* ---- The manifest ---- */

struct manifest_scrub {
	struct manifest_state state;
	const char *phrases[MANIFEST_COPIES]; /* what is wrong with each, or NULL */
	int mended;
};

static const char *judge_copy(const struct lsm *db, const struct manifest_state *state,
			      size_t number)
{
	const struct manifest_copy *copy = &state->copies[number];

	if (db_writable(db) < 0) {
		/* A crash or a failed write may have left a tail, or a first copy alone. */
		if (copy->error == 0)
			return copy->edits < state->copies[!number].marked
				       ? "lacks edits that were synced"
				       : NULL;
		if (copy->error == -ENOENT && state->edits == 1)
			return NULL;
	}
	if (copy->error == -ENOENT)
		return "is missing";
	if (copy->error < 0)
		return copy->error == -EIO ? "cannot be read" : "is damaged";
	return manifest_copy_is_current(db->manifest, number, copy)
		       ? NULL
		       : "is not what was last written to it";
}

static int examine_manifest(struct lsm *db, struct manifest_scrub *scrub)
{
	CLEANUP(catalog_freep) struct catalog *catalog = calloc(1, sizeof(*catalog));
	int r;

	if (!catalog)
		return -ENOMEM;

	WITH_MUTEX(&db->commit_mutex);
	r = manifest_load(db->context.storage, &scrub->state, catalog, NULL);
	if (r == -ENOMEM || r == -EPROTONOSUPPORT)
		return r;

	for (size_t i = 0; i < MANIFEST_COPIES; i++) {
		r = scrub->state.copies[i].error;
		if (r < 0 && r != -ENOENT && !error_is_damage(r))
			return r;
		scrub->phrases[i] = judge_copy(db, &scrub->state, i);
	}
	if (scrub->phrases[0] || scrub->phrases[1])
		scrub->mended = db_writable(db) ?: db_rewrite_manifest(db);
	return 0;
}

int scrub_manifest(struct check *check)
{
	struct manifest_scrub scrub = { 0 };
	struct file_identity file = { .kind = FILE_MANIFEST };
	/* Without the lock, another process may be writing it. */
	int r = check->db->options.unlocked ? 0 : examine_manifest(check->db, &scrub);

	if (scrub.phrases[0] && scrub.phrases[1] && scrub.mended < 0)
		check->result.opens = false;

	for (; file.number < MANIFEST_COPIES && r == 0; file.number++)
		if (scrub.phrases[file.number])
			r = check_report(check, &file,
					 error_of(LSM_PROBLEM_MANIFEST,
						  scrub.state.copies[file.number].valid_size,
						  AFFECTS_NOTHING),
					 "%s; %s", scrub.phrases[file.number],
					 outcome_of(scrub.mended, "written anew from memory").text);
	return r;
}

/* ---- The log ---- */

/* Finds where the log ends. A writer's is sealed there, so that it stands still and has no padding.
 */
static int bound_log(struct lsm *db, struct log_audit *audit, uint64_t *last_seq)
{
	int r;

	WITH_MUTEX(&db->write_mutex);
	*last_seq = lsm_sequence(db);
	if (db->options.read_only) {
		audit->end = db->active->last_segment + (db->active->last_seq > 0);
		return 0;
	}

	r = log_seal(db->log, &audit->end);
	if (r == 0)
		audit->end_size = log_sealed_size(db->log);
	return r;
}

static struct counters committed_counters(struct lsm *db)
{
	WITH_MUTEX(&db->mutex);
	return db->counters;
}

/* Leaves `fault` set only if the next open would meet it. */
static int audit_log(struct lsm *db, struct log_audit *audit)
{
	uint64_t last_seq;
	int r = bound_log(db, audit, &last_seq);

	/* What is only in the host's cache says nothing of the disk. */
	if (r == 0 && !db->options.read_only)
		r = log_sync_sealed(db->log, audit->end);

	/* A flush removes segments meanwhile, and then the audit starts again from its end. */
	while (r == 0) {
		struct counters counters = committed_counters(db);

		*audit = (struct log_audit){ counters.replay_segment, audit->end, audit->end_size,
					     .ends_log = true, .last_seq = counters.last_seq };
		r = log_audit(&db->context, audit);
		if (audit->fault == 0 && audit->last_seq < last_seq)
			audit->fault = audit->stop ?: address_of(audit->first, 0);
		if (audit->fault == 0)
			break;

		/* The segments go before the counters change, but within one commit. */
		WITH_MUTEX(&db->commit_mutex);
		if (db->counters.replay_segment == counters.replay_segment)
			break;
	}
	return r;
}

static int scrub_records(struct check *check)
{
	struct lsm *db = check->db;
	struct file_identity file = { .kind = FILE_SEGMENT };
	struct log_audit audit = { 0 };
	uint64_t offset;
	int mended, r = audit_log(db, &audit);

	if (r < 0 || audit.fault == 0)
		return r;

	file.number = address_segment(audit.fault);
	offset = address_offset(audit.fault);

	/* A segment that holds only marks is passed by the flush of the next write. */
	mended = lsm_flush(db);
	if (mended == 0 && committed_counters(db).replay_segment <= file.number)
		mended = -EAGAIN;
	check->result.opens &= mended == 0 || mended == -EAGAIN;
	return check_report(
		check, &file,
		error_of(LSM_PROBLEM_LOG, offset, mended == 0 ? AFFECTS_NOTHING : AFFECTS_UNKNOWN),
		"%s; %s",
		offset > 0 ? "records are damaged" : "is missing, or its header is damaged",
		outcome_of(mended, "the log is moved from memory to tables").text);
}

static int scrub_values(struct check *check, const struct generation *generation)
{
	struct file_identity file = { .kind = FILE_SEGMENT, .number = generation->first_segment };
	int r = 0;

	for (unsigned tree = 0; tree < generation->tree_count && r >= 0; tree++) {
		struct memtable_cursor cursor;

		memtable_cursor_init(&cursor, generation->trees[tree]);
		r = check_values(check, &cursor.cursor, tree, &file);
		check->log_tainted |= r > 0;
	}
	return MIN(r, 0);
}

int scrub_log(struct check *check, const struct view *view)
{
	struct lsm *db = check->db;
	/* A log that has failed holds what it may, and another process's is not ours to seal. */
	bool steady = !db->options.unlocked && context_failure(&db->context) == 0;
	int r = steady ? scrub_records(check) : 0;

	for (unsigned i = 0; i < view->generation_count && r == 0; i++)
		r = scrub_values(check, view->generations[i]);

	/* Behind the last mark, a replay would take a damaged value for the end of the log. */
	if (r == 0 && check->log_tainted && db_writable(db) == 0)
		r = lsm_flush(db);
	return r == -ENOSPC ? 0 : r;
}
