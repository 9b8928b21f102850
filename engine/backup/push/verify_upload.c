#include "backup/push/verify_upload.h"

#include "check/soundness.h"

#include <inttypes.h>

static int refuse(struct lsm_error *error, const char *name, uint64_t offset)
{
	return error_set(error, -EUCLEAN,
			 "%s is damaged at offset %" PRIu64
			 ", so nothing was pushed; repair the store, or pull the last push",
			 name, offset);
}

int verify_upload(const struct captured_file *file, struct slice bytes, struct lsm_error *error)
{
	const struct head_file *entry = &file->entry;
	uint64_t offset = 0;
	int r = file_is_sound(file->file, bytes, &offset);

	if (r == -EUCLEAN)
		return refuse(error, file_name_of(entry->kind, entry->number).text, offset);
	return r;
}

/* ---- By the tables ---- */

static int on_problem(void *error, const struct lsm_problem *problem)
{
	if (problem->severity == LSM_SEVERITY_ERROR)
		return refuse(error, problem->file, problem->offset);
	if (problem->kind == LSM_PROBLEM_EVICTED)
		return error_set(error, -EREMOTEIO, "%s %s", problem->file, problem->text);
	return 0;
}

int verify_uploads_by_tables(struct lsm *db, const struct capture *capture,
			     struct captured_file *const *files, size_t count,
			     struct lsm_error *error)
{
	CLEANUP(check_release)
	struct check check = { .db = db, .how = { .on_problem = on_problem, .context = error } };
	CLEANUP(freep) struct value_file **values = calloc(count + 1, sizeof(*values));

	if (!values)
		return -ENOMEM;

	for (size_t i = 0; i < count; i++)
		values[i] = files[i]->values;
	return check_by_tables(&check, capture->read_state->version, values, count);
}
