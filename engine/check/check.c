#include "check/check.h"

#include <stdarg.h>
#include <stdio.h>

int check_open(struct check *check, const char *path, const struct lsm_options *options,
	       struct lsm_error *error)
{
	struct lsm_remote_options remote = remote_options_offline(options->remote);
	struct lsm_options own = *options;
	int r;

	own.remote = &remote;
	own.create = own.unlocked = own.salvage = false;
	r = lsm_options_check(&own, error);
	if (r < 0)
		return r;
	if (!path && !own.storage)
		return error_set(error, -EINVAL, "no path was given for the store");

	/* What would be a warning is reported as a problem. */
	own.on_event = NULL;
	own.salvage = own.manual = true;
	own.background_rate = 0;
	check->recovery = calloc(1, sizeof(*check->recovery));
	r = check->recovery ? remote_prepare_store(path, &own, false, &check->db, error) : -ENOMEM;
	if (r < 0)
		return r;

	check->recovery->db = check->db;
	check->recovery->error = error;
	return recovery_read_catalog(check->recovery, &own);
}

void check_release(struct check *check)
{
	gather_release(&check->gather);
	free(check->tainted);
	free(check->healable);
	free(check->spans);
	free(check->sound);
	if (check->recovery)
		db_freep(&check->db);
	recovery_freep(&check->recovery);
}

int check_deliver(struct check *check, const struct lsm_problem *problem)
{
	bool is_error = problem->severity == LSM_SEVERITY_ERROR;
	int r;

	check->result.notes += !is_error && !problem->healed;
	check->result.healed += problem->healed;
	check->result.healable += is_error && problem->source != LSM_SOURCE_NONE;
	check->result.errors += is_error;
	check->result.unrepairable += is_error && !problem->repairable;
	r = check->how.on_problem ? check->how.on_problem(check->how.context, problem) : 0;
	return MIN(r, 0);
}

int check_report(struct check *check, const struct file_identity *file, struct lsm_problem problem,
		 const char *format, ...)
{
	struct file_name name = file_name_of(file->kind, file->number);
	char text[512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	problem.file = name.text;
	problem.text = text;
	return check_deliver(check, &problem);
}

struct lsm_problem check_after_mending(const struct check *check, struct lsm_problem problem,
				       bool is_mended)
{
	if (!is_mended)
		return problem;

	problem.source = LSM_SOURCE_STORE;
	problem.healed = check->heals;
	if (problem.healed)
		problem.severity = LSM_SEVERITY_NOTE;
	return problem;
}

int check_advance(struct check *check, uint64_t bytes)
{
	int r = 0;

	check->done = MIN(check->done + bytes, check->total);
	if (check->how.on_progress)
		r = check->how.on_progress(check->how.context, check->done, check->total);
	return MIN(r, 0);
}

const char *lsm_problem_kind_name(enum lsm_problem_kind kind)
{
	static const char *const names[] = {
		[LSM_PROBLEM_MANIFEST] = "manifest", [LSM_PROBLEM_MISSING] = "missing",
		[LSM_PROBLEM_MISMATCH] = "mismatch", [LSM_PROBLEM_TABLE] = "table",
		[LSM_PROBLEM_OVERLAP] = "overlap",   [LSM_PROBLEM_LOG] = "log",
		[LSM_PROBLEM_PACK] = "pack",         [LSM_PROBLEM_VALUE] = "value",
		[LSM_PROBLEM_LOST] = "lost",         [LSM_PROBLEM_EVICTED] = "evicted",
		[LSM_PROBLEM_KEYS] = "keys",         [LSM_PROBLEM_DAMAGED] = "damaged",
		[LSM_PROBLEM_PARITY] = "parity",     [LSM_PROBLEM_BACKUP] = "backup",
	};

	return (size_t)kind < ARRAY_SIZE(names) ? names[kind] : "unknown";
}

const char *lsm_source_name(enum lsm_source source)
{
	static const char *const names[] = {
		[LSM_SOURCE_PARITY] = "parity",
		[LSM_SOURCE_BACKUP] = "backup",
		[LSM_SOURCE_STORE] = "store",
	};

	return (size_t)source < ARRAY_SIZE(names) ? names[source] : "unknown";
}

const char *lsm_action_kind_name(enum lsm_action_kind kind)
{
	static const char *const names[] = {
		[LSM_ACTION_MENDED] = "mended",
		[LSM_ACTION_SET_ASIDE] = "set-aside",
		[LSM_ACTION_LOST] = "lost",
		[LSM_ACTION_REVERTED] = "reverted",
	};

	return (size_t)kind < ARRAY_SIZE(names) ? names[kind] : "unknown";
}
