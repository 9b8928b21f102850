/* Lets a caller see what is left under the losses, and make that the present. */
#include "compaction/loss_expiry.h"
#include "db/aside.h"
#include "db/db.h"
#include "lsm_check.h"

int lsm_snapshot_new_stale(struct lsm *db, struct lsm_snapshot **ret)
{
	int r = lsm_snapshot_new(db, ret);

	if (r == 0)
		(*ret)->ignores_losses = true;
	return r;
}

/* Writes the least key again as it is, which parts the present from every snapshot so far. */
static int advance_sequence(struct lsm *db)
{
	const struct lsm_write_options how = { LSM_DURABILITY_SYNC, .use_reserve = true };
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	struct lsm_snapshot *stale = NULL;
	int r = lsm_snapshot_new_stale(db, &stale) ?: lsm_get(db, stale, 0, "", 0, &value);

	lsm_snapshot_release(stale);
	if (r < 0)
		return r;
	return r > 0 ? lsm_put(db, 0, "", 0, value.data, value.size, &how)
		     : lsm_delete(db, 0, "", 0, &how);
}

static int accept(const struct loss *loss, uint64_t seq, struct loss_list *accepted)
{
	CLEANUP(loss_unrefp) struct loss *made = NULL;
	struct loss fields = {
		.table = loss->table,
		.seq_min = loss->seq_min,
		.accepted_seq = seq,
		.prefix_size = loss->prefix_size,
		.filter_probes = loss->filter_probes,
		.ranges = loss->ranges,
		.range_count = loss->range_count,
	};

	fields.table.segments = (struct segment_bounds){ 0 };
	return loss_new(&fields, &made) ?: loss_list_put(accepted, made);
}

int lsm_accept_losses(struct lsm *db)
{
	CLEANUP(read_state_unrefp)
	struct read_state *read_state = read_state_acquire(db_versions(db), NULL);
	CLEANUP(loss_list_release) struct loss_list accepted = { 0 };
	const struct loss_list *losses = &read_state->version->losses;
	int r = env_writable(db_env(db));

	for (size_t i = 0; i < losses->count && r == 0; i++) {
		if (losses->items[i]->accepted_seq > 0)
			continue;
		if (accepted.count == 0)
			r = advance_sequence(db);
		if (r == 0)
			r = aside_remember(
				db_env(db)->storage,
				&(struct listed_file){ .kind = FILE_TABLE,
						       .number = loss_number(losses->items[i]) });
		if (r == 0)
			r = accept(losses->items[i], lsm_sequence(db), &accepted);
	}
	if (r < 0 || accepted.count == 0)
		return r;

	return env_sync_directory(db_env(db)) ?: losses_commit(db_versions(db), "losses accepted",
			     &(struct version_change){ .losses = &accepted })
		       ?: losses_expire(db_versions(db), &(struct job_result){ 0 });
}
