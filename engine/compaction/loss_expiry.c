#include "compaction/loss_expiry.h"

#include "read/read.h"

int losses_commit(struct version_set *versions, const char *cause,
		  const struct version_change *change)
{
	CLEANUP(read_state_unrefp) struct read_state *read_state = NULL;
	int r;

	r = version_set_apply(versions,
			      &(struct version_edit){ .cause = cause, .tables = *change });
	if (r < 0)
		return r;

	/* The edit stands either way; without room, a later rewrite drops the feature. */
	read_state = read_state_acquire(versions, NULL);
	if (read_state->version->losses.count == 0 && version_set_rewrite_manifest(versions) < 0)
		env_warn(read_state->env, "cannot rewrite the manifest");
	return 0;
}

/* 1 if range tombstones that the reader at `seq` sees cover all of the loss, else 0 or -errno. */
static int is_deleted(struct version_set *versions, const struct loss *loss, uint64_t seq)
{
	const struct lsm_snapshot reader = { versions, .seq = seq };
	struct slice start, end;
	int r = 0;

	for (size_t at = 0; r == 0 && loss_next_stretch(loss, &at, &start, &end);) {
		struct lsm_iter_options range = { seq < SEQ_MAX ? &reader : NULL, start.data,
						  start.size, end.data, .upper_size = end.size };
		struct lsm_iter *iter;

		r = read_iter_new(versions, loss->table.tree, &range, &iter);
		if (r < 0)
			break;
		for (r = lsm_iter_first(iter); r > 0;)
			r = lsm_iter_next(iter);
		lsm_iter_free(iter);
	}
	return error_is_damage(r) ? 0 : r ?: 1;
}

int losses_expire(struct version_set *versions, struct job_result *result)
{
	CLEANUP(read_state_unrefp)
	struct read_state *read_state = read_state_acquire(versions, NULL);
	CLEANUP(snapshot_list_release) struct snapshot_list snapshots = { 0 };
	CLEANUP(loss_list_release) struct loss_list lapsed = { 0 };
	const struct loss_list *losses = &read_state->version->losses;
	int r = losses->count > 0 ? snapshot_list_take(versions, &snapshots) : 0;

	for (size_t i = 0; i < losses->count && r == 0; i++) {
		struct loss *loss = losses->items[i];
		uint64_t oldest = snapshot_list_first_seeing(&snapshots, loss->seq_min);

		r = loss_affects(loss, oldest) ? is_deleted(versions, loss, oldest) : 1;
		if (r > 0)
			r = loss_list_put(&lapsed, loss);
	}
	if (r < 0 || lapsed.count == 0)
		return r;

	/* A crash must not take back the tombstones and leave the loss ended. */
	r = log_sync(version_set_log(versions), version_set_sequence(versions))
		    ?: losses_commit(versions, "losses lapsed",
				     &(struct version_change){ .dropped_losses = &lapsed });
	if (r < 0)
		return r;

	for (size_t i = 0; i < lapsed.count; i++)
		result->log_bytes_dropped += lapsed.items[i]->table.summary.ref_bytes;
	return 0;
}
