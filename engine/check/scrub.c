#include "check/scrub.h"

#include "log/audit.h"
#include "version/pin.h"
#include "version/version_set.h"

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
			      size_t number, bool is_current)
{
	const struct manifest_copy *copy = &state->copies[number];

	if (env_writable(db_env(db)) < 0) {
		/* A crash or a failed write may have left a tail, or a first copy alone. */
		if (copy->error == 0)
			return copy->edits < state->copies[!number].synced_edits
				       ? "lacks edits that were synced"
				       : NULL;
		if (copy->error == -ENOENT && state->edits == 1)
			return NULL;
	}
	if (copy->error == -ENOENT)
		return "is missing";
	if (copy->error < 0)
		return copy->error == -EIO ? "cannot be read" : "is damaged";
	return is_current ? NULL : "is not what was last written to it";
}

static int examine_manifest(struct lsm *db, struct manifest_scrub *scrub)
{
	bool current[MANIFEST_COPIES];
	int r = version_set_audit_manifest(db_versions(db), &scrub->state, current);

	if (r == -ENOMEM || r == -EPROTONOSUPPORT)
		return r;

	for (size_t i = 0; i < MANIFEST_COPIES; i++) {
		r = scrub->state.copies[i].error;
		if (r < 0 && r != -ENOENT && !error_is_damage(r))
			return r;
		scrub->phrases[i] = judge_copy(db, &scrub->state, i, current[i]);
	}
	if (scrub->phrases[0] || scrub->phrases[1])
		scrub->mended =
			env_writable(db_env(db)) ?: version_set_rewrite_manifest(db_versions(db));
	return 0;
}

int scrub_manifest(struct check *check)
{
	struct manifest_scrub scrub = { 0 };
	struct file_identity file = { .kind = FILE_MANIFEST };
	/* Without the lock, another process may be writing it. */
	int r = db_env(check->db)->options.unlocked ? 0 : examine_manifest(check->db, &scrub);

	if (scrub.phrases[0] && scrub.phrases[1] && scrub.mended < 0)
		check->result.opens = false;

	for (; file.number < MANIFEST_COPIES && r == 0; file.number++) {
		struct lsm_problem problem =
			error_of(LSM_PROBLEM_MANIFEST, scrub.state.copies[file.number].valid_size,
				 AFFECTS_NOTHING);

		if (scrub.phrases[file.number])
			r = check_report(check, &file,
					 check_after_mending(check, problem, scrub.mended == 0),
					 "%s; %s", scrub.phrases[file.number],
					 outcome_of(scrub.mended, "written anew from memory").text);
	}
	return r;
}

/* ---- The log ---- */

/* Leaves `fault` set only if the next open would meet it. */
static int audit_log(struct lsm *db, struct log_audit *audit)
{
	struct log_end end = { 0 };
	int r = pipeline_end_log(db_pipeline(db), &end);

	/* What is only in the host's cache says nothing of the disk. */
	if (r == 0 && !db_env(db)->options.read_only)
		r = log_sync_sealed(version_set_log(db_versions(db)), end.segment);

	/* A flush removes segments meanwhile, and then the audit starts again from its end. */
	while (r == 0) {
		struct counters counters = version_set_counters(db_versions(db));

		*audit = (struct log_audit){ counters.replay_segment,
					     end.segment,
					     end.size,
					     .ends_log = true,
					     .last_seq = counters.last_seq,
					     .link = counters.replay_link };
		r = log_audit(db_env(db), audit);
		if (audit->fault == 0 && audit->last_seq < end.last_seq)
			audit->fault = audit->stop ?: address_of(audit->first, 0);
		if (audit->fault == 0)
			break;

		/* The segments go before the counters change, but within one commit. */
		if (version_set_counters_between_edits(db_versions(db)).replay_segment ==
		    counters.replay_segment)
			break;
	}
	return r;
}

/* 1 if its header and its size are right, or if it is missing: scrub_files() sees to that. */
static int segment_is_whole(const struct env *env, const struct store_file *segment)
{
	const struct file_identity *identity = store_file_identity(segment);
	CLEANUP(file_closep) struct file *file = NULL;
	int r = storage_open(env->storage, file_name_of(FILE_SEGMENT, identity->number).text,
			     OPEN_READ, &file);

	if (r != 0)
		return r == -ENOMEM ? r : r == -ENOENT;
	return scrub_file_fits(file, segment);
}

/* Segments with large values outlive their flush. 1 if those from `first` on need no repair. */
static int flushed_segments_are_whole(struct lsm *db, uint64_t first)
{
	CLEANUP(pin_release) struct pin pin = { 0 };
	int r = version_set_pin_committed(db_versions(db), &pin) ?: 1;

	for (size_t i = 0; i < pin.value_count && r > 0; i++) {
		const struct file_identity *identity = store_file_identity(pin.values[i]->file);

		if (identity->kind == FILE_SEGMENT && identity->number >= first)
			r = segment_is_whole(db_env(db), pin.values[i]->file);
	}
	return r;
}

static int scrub_records(struct check *check)
{
	struct lsm *db = check->db;
	struct file_identity file = { .kind = FILE_SEGMENT };
	struct log_audit audit = { 0 };
	struct lsm_problem problem;
	uint64_t offset;
	int mended, r = audit_log(db, &audit);

	if (r < 0 || audit.fault == 0)
		return r;

	file.number = address_segment(audit.fault);
	offset = address_offset(audit.fault);

	/* A segment that holds only sync markers is passed by the flush of the next write. */
	mended = db_flush(db, "a scrub found the log damaged");
	if (mended == 0 && version_set_counters(db_versions(db)).replay_segment <= file.number)
		mended = -EAGAIN;
	check->result.opens &= mended == 0 || mended == -EAGAIN;

	r = mended == 0 ? flushed_segments_are_whole(db, file.number) : 0;
	if (r < 0)
		return r;

	problem =
		error_of(LSM_PROBLEM_LOG, offset, mended == 0 ? AFFECTS_NOTHING : AFFECTS_UNKNOWN);
	return check_report(check, &file, check_after_mending(check, problem, r > 0), "%s; %s",
			    offset > 0 ? "records are damaged"
				       : "is missing, or its header is damaged",
			    outcome_of(mended, "the log is moved from memory to tables").text);
}

int scrub_log(struct check *check, const struct read_state *read_state)
{
	struct lsm *db = check->db;
	/* A log that has failed holds what it may, and another process's is not ours to seal. */
	bool steady = !db_env(db)->options.unlocked && env_failure(db_env(db)) == 0;
	int r = steady ? scrub_records(check) : 0;

	for (unsigned i = 0; i < read_state->memtable_set_count && r == 0; i++)
		r = check_memtable_values(check, read_state->memtable_sets[i]);

	/* Past the last sync marker, a replay would take a damaged value for the log's end. */
	if (r == 0 && check->log_tainted && env_writable(db_env(db)) == 0)
		r = db_flush(db, "a scrub found the log damaged");
	return r == -ENOSPC ? 0 : r;
}
