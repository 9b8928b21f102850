/* Undoes losses while the store is in use. */
#include "check/readmit.h"
#include "check/scrub.h"
#include "remote/fetch/backup_source.h"

struct returning {
	struct lsm *db;
	uint64_t number;
	struct table_handle *handle;
};

/* The loss may have lapsed, or been accepted or undone, since its table was found. */
static int readmit_if_open(void *context)
{
	const struct returning *returning = context;
	CLEANUP(read_state_unrefp)
	struct read_state *read_state = read_state_acquire(db_versions(returning->db), NULL);
	struct loss *loss = loss_list_find(&read_state->version->losses, returning->number);

	return loss && loss->accepted_seq == 0
		       ? readmit_loss(returning->db, loss, returning->handle)
		       : 0;
}

static int undo(struct check *check, const struct loss *loss)
{
	struct returning returning = { check->db, .number = loss_number(loss) };
	struct lsm_problem note = { LSM_SEVERITY_NOTE, LSM_PROBLEM_DAMAGED, .healed = true };
	int r = readmit_find_table(check->db, loss, &returning.handle);

	if (r <= 0)
		return r;

	r = db_pause_compactions(check->db, readmit_if_open, &returning);
	note.source = readmit_source(returning.handle);
	table_handle_unref(returning.handle);
	if (r <= 0)
		return r;
	return check_report(check, &loss->table.identity, note, "%s, so its lost keys are back",
			    note.source == LSM_SOURCE_BACKUP ? "is in the backup"
							     : "can be read again");
}

static int undo_all(struct check *check, const struct loss_list *losses)
{
	int r = 0;

	for (size_t i = 0; i < losses->count && r == 0; i++)
		r = undo(check, losses->items[i]);
	return r;
}

/* A loss that there is no room to undo is reported with the others. */
int scrub_losses(struct check *check)
{
	CLEANUP(loss_list_release) struct loss_list losses = { 0 };
	int r = readmit_list_open_losses(check->db, &losses) ?: undo_all(check, &losses);

	return r == -ENOSPC ? 0 : r;
}

static int announce(void *env, const struct lsm_problem *problem)
{
	env_warn(env, "%s %s", problem->file, problem->text);
	return 0;
}

int readmit_from_backup(struct lsm *db)
{
	CLEANUP(check_release)
	struct check check = { .db = db, .how = { .on_problem = announce, .context = db_env(db) } };
	CLEANUP(loss_list_release) struct loss_list losses = { 0 };
	struct backup_source *source = remote_of(db)->source;
	struct lsm_error cause;
	uint64_t misses = backup_source_misses(source, &cause), numbers = 0;
	int r = readmit_list_open_losses(db, &losses);

	for (size_t i = 0; i < losses.count; i++)
		numbers += loss_number(losses.items[i]);
	if (r < 0 || numbers == 0 || numbers == remote_of(db)->losses_tried)
		return r;

	r = backup_source_refresh(source);
	if (r > 0)
		r = undo_all(&check, &losses);
	if (r == 0 && backup_source_misses(source, &cause) > misses)
		r = -EREMOTEIO;
	if (r == 0)
		remote_of(db)->losses_tried = numbers;
	return r;
}
