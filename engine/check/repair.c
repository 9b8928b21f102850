/*
 * A repair is a verification and then a series of ordinary commits: the manifest,
 * a flush of the log, each damaged table, each damaged file of values. Every one
 * leaves a store that the next run can take up.
 */
#include "check/repair.h"

#include "check/misnamed.h"
#include "check/stubs.h"
#include "db/aside.h"
#include "env/explain.h"
#include "remote/remote_state.h"

#include <stdarg.h>
#include <stdio.h>

static void repair_release(struct repair *repair)
{
	check_release(&repair->check);
	free(repair->damaged);
}

int repair_tell(struct repair *repair, enum lsm_action_kind kind, const struct file_identity *file,
		struct lsm_affected affected, const char *format, ...)
{
	struct lsm_repair_result *result = &repair->result;
	uint64_t *counts[] = { [LSM_ACTION_MENDED] = &result->mended,
			       [LSM_ACTION_SET_ASIDE] = &result->set_aside,
			       [LSM_ACTION_LOST] = &result->lost,
			       [LSM_ACTION_REVERTED] = &result->reverted };
	struct file_name name = file_name_of(file->kind, file->number);
	char text[512];
	va_list arguments;
	int r;

	if (kind == LSM_ACTION_LOST && (r = repair_may_give_up(repair, file)) < 0)
		return r;

	/* A remote may still have what is lost here, so no push may replace it unasked. */
	if ((kind == LSM_ACTION_LOST || kind == LSM_ACTION_REVERTED) &&
	    result->lost + result->reverted == 0 &&
	    (r = remote_state_note_undoing(db_env(repair->check.db), 0, NULL)) < 0)
		return r;

	++*counts[kind];
	if (!repair->how.on_action)
		return 0;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	r = repair->how.on_action(
		repair->how.context,
		&(struct lsm_action){ kind, name.text, text, .affected = affected });
	return MIN(r, 0);
}

int repair_tell_healed(struct repair *repair, const char *file, enum lsm_source source,
		       const char *text)
{
	struct lsm_action action = { LSM_ACTION_MENDED, file, text, AFFECTS_NOTHING, source };
	int r = repair->how.on_action ? repair->how.on_action(repair->how.context, &action) : 0;

	repair->result.mended++;
	return MIN(r, 0);
}

static int on_problem(void *context, const struct lsm_problem *problem)
{
	struct repair *repair = context;
	struct file_identity file = { 0 };

	if (problem->healed)
		return repair_tell_healed(repair, problem->file, problem->source, problem->text);
	/* A file that there was no room to heal can wait, since reads get round its damage. */
	if (problem->severity == LSM_SEVERITY_NOTE || problem->kind == LSM_PROBLEM_OVERLAP ||
	    problem->source != LSM_SOURCE_NONE ||
	    !file_name_parse(problem->file, &file.kind, &file.number))
		return 0;

	if (problem->affected.kind != LSM_AFFECTS_NOTHING &&
	    catalog_find(&repair->check.recovery->catalog, file.kind, file.number))
		repair->at_risk = file;
	return repair_add_damaged(repair, &file);
}

static int on_progress(void *context, uint64_t done, uint64_t total)
{
	const struct repair *repair = context;

	return repair->how.on_progress(repair->how.context, done, total);
}

static int mend(struct repair *repair)
{
	uint64_t first_flushed;
	int r = repair_tell_of_lost_writes(repair) ?: repair_condemn_all(repair);

	if (r == 0)
		r = repair_mend_manifest(repair);
	first_flushed = atomic_load(&db_env(repair->check.db)->next_file);
	if (r == 0)
		r = repair_remember_replaced(repair) ?: repair_flush_log(repair);
	if (r == 0)
		r = repair_mend_tables(repair, first_flushed);
	if (r == 0)
		r = repair_mend_value_files(repair);
	return r ?: repair_clear_away(repair);
}

/* An earlier run may have been interrupted between its last commit and the renames. */
static int finish_earlier(struct repair *repair)
{
	struct recovery *recovery = repair->check.recovery;
	const struct listing *listing = &recovery->listing;
	int r = 0;

	for (size_t i = 0; i < listing->count && r == 0; i++)
		r = aside_is_condemned(db_env(repair->check.db)->storage, listing,
				       &listing->files[i]);
	return r > 0 ? recovery_start_writing(recovery) : r;
}

/* For the first time, or anew. */
static int open_store(struct repair *repair, const char *path, const struct lsm_options *options,
		      struct lsm_error *error)
{
	struct lsm_verify_options how = repair->check.how;

	check_release(&repair->check);
	repair->check = (struct check){ .how = how, .heals = true };
	repair->damaged_count = 0;
	repair->at_risk = (struct file_identity){ 0 };
	return check_open(&repair->check, path, options, error) ?: repair_reach_backup(repair);
}

static int open_and_check(struct repair *repair, const char *path,
			  const struct lsm_options *options, struct lsm_error *error)
{
	int r = open_store(repair, path, options, error) ?: misnamed_repair(repair);

	if (r > 0)
		r = open_store(repair, path, options, error);
	if (r == 0)
		r = repair_heal_unlisted(repair);
	if (r > 0)
		r = open_store(repair, path, options, error);
	if (r == 0)
		r = repair_stubs(repair, error);
	/* A catalog that was worked out from the files lacks those with damaged stubs. */
	if (r > 0)
		r = open_store(repair, path, options, error);
	return r ?: repair_slots(repair) ?: check_store(&repair->check);
}

/* A catalog that was rebuilt may have left out the very file. */
static int check_backup_first(struct repair *repair)
{
	const struct recovery *recovery = repair->check.recovery;

	if (repair->at_risk.number > 0)
		return repair_may_give_up(repair, &repair->at_risk);
	if (recovery->rebuilt && recovery->had_catalog && recovery->verdict <= VERDICT_MIXED)
		return repair_may_give_up(repair, NULL);
	return 0;
}

static int check_and_mend(struct repair *repair, const char *path,
			  const struct lsm_options *options, struct lsm_error *error)
{
	const struct lsm_verify_result *result = &repair->check.result;
	int r = open_and_check(repair, path, options, error);

	if (r == 0 && result->errors > result->healable)
		r = repair_take_pieces(repair) ?: repair->check.healed_late > 0;
	if (r > 0)
		r = open_and_check(repair, path, options, error);
	if (r != 0)
		return r;
	if (result->errors == result->healable)
		return finish_earlier(repair);
	return check_backup_first(repair) ?: mend(repair);
}

static int repair_store(struct repair *repair, const char *path, const struct lsm_options *options,
			struct lsm_error *error)
{
	int r = check_and_mend(repair, path, options, error) ?: repair_undo_losses(repair);

	return r <= 0 ? r : check_and_mend(repair, path, options, error);
}

int lsm_repair(const char *path, const struct lsm_options *options,
	       const struct lsm_repair_options *how, struct lsm_repair_result *ret,
	       struct lsm_error *error)
{
	struct lsm_error cause = { "" };
	CLEANUP(repair_release) struct repair repair = { 0 };
	struct lsm_options own = *options;
	int r;

	if (how && CHECK_RESERVED(how, error) < 0)
		return -EINVAL;
	if (how)
		repair.how = *how;
	repair.check.how = (struct lsm_verify_options){
		.quick = repair.how.quick,
		.on_progress = repair.how.on_progress ? on_progress : NULL,
		.on_problem = on_problem,
		.context = &repair,
	};
	own.read_only = false;
	r = repair_store(&repair, path, &own, &cause);
	if (r == 0 && ret)
		*ret = repair.result;
	return error_explain(error, r, path, NULL, &cause);
}
