#include "db/losses.h"

#include "db/commit.h"
#include "lsm_check.h"

int losses_commit(struct lsm *db, const char *cause, const struct version_change *change)
{
	CLEANUP(view_unrefp) struct view *view = NULL;
	int r;

	WITH_MUTEX(&db->commit_mutex);
	r = db_commit(db, &(struct edit){ .cause = cause, .tables = *change });
	if (r < 0)
		return r;

	/* The edit stands either way; without room, a later rewrite drops the feature. */
	view = view_acquire(db, NULL);
	if (view->version->losses.count == 0 && db_rewrite_manifest(db) < 0)
		context_warn(&db->context, "cannot rewrite the manifest");
	return 0;
}

/* 1 if range deletes that the reader at `seq` sees cover all of the loss, else 0 or -errno. */
static int is_deleted(struct lsm *db, const struct loss *loss, uint64_t seq)
{
	const struct lsm_snapshot reader = { db, .seq = seq };
	struct slice start, end;
	int r = 0;

	for (size_t at = 0; r == 0 && loss_next_stretch(loss, &at, &start, &end);) {
		struct lsm_iter_options range = { seq < SEQ_MAX ? &reader : NULL, start.data,
						  start.size, end.data, .upper_size = end.size };
		struct lsm_iter *iter;

		r = lsm_iter_new(db, loss->table.tree, &range, &iter);
		if (r < 0)
			break;
		for (r = lsm_iter_first(iter); r > 0;)
			r = lsm_iter_next(iter);
		lsm_iter_free(iter);
	}
	return error_is_damage(r) ? 0 : r ?: 1;
}

int losses_prune(struct lsm *db)
{
	CLEANUP(view_unrefp) struct view *view = view_acquire(db, NULL);
	CLEANUP(snapshot_list_release) struct snapshot_list snapshots = { 0 };
	CLEANUP(loss_list_release) struct loss_list lapsed = { 0 };
	const struct loss_list *losses = &view->version->losses;
	int r = losses->count > 0 ? snapshot_list_take(db, &snapshots) : 0;

	for (size_t i = 0; i < losses->count && r == 0; i++) {
		struct loss *loss = losses->items[i];
		uint64_t oldest = snapshot_list_first_seeing(&snapshots, loss->seq_min);

		r = loss_affects(loss, oldest) ? is_deleted(db, loss, oldest) : 1;
		if (r > 0)
			r = loss_list_put(&lapsed, loss);
	}
	if (r < 0 || lapsed.count == 0)
		return r;

	/* A crash must not take back the deletes and leave the loss ended. */
	r = lsm_sync(db)
		    ?: losses_commit(db, "losses lapsed",
				     &(struct version_change){ .dropped_losses = &lapsed });
	if (r < 0)
		return r;

	WITH_MUTEX(&db->mutex);
	for (size_t i = 0; i < lapsed.count; i++)
		db->upkeep.log_bytes_dropped += lapsed.items[i]->table.summary.ref_bytes;
	return 0;
}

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
	CLEANUP(view_unrefp) struct view *view = view_acquire(db, NULL);
	CLEANUP(loss_list_release) struct loss_list accepted = { 0 };
	const struct loss_list *losses = &view->version->losses;
	int r = db_writable(db);

	for (size_t i = 0; i < losses->count && r == 0; i++) {
		if (losses->items[i]->accepted_seq > 0)
			continue;
		if (accepted.count == 0)
			r = advance_sequence(db);
		if (r == 0)
			r = accept(losses->items[i], lsm_sequence(db), &accepted);
	}
	if (r < 0 || accepted.count == 0)
		return r;

	return losses_commit(db, "losses accepted", &(struct version_change){ .losses = &accepted })
		       ?: losses_prune(db);
}
