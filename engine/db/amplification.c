#include "db/amplification.h"

static double ratio(uint64_t dividend, uint64_t divisor)
{
	return divisor > 0 ? (double)dividend / (double)divisor : 0;
}

void stats_add_amplification(struct lsm_stats *stats, const struct read_state *read_state)
{
	const struct version *version = read_state->version;
	uint64_t needed = stats->value_bytes - MIN(stats->reclaimable_bytes, stats->value_bytes);
	size_t runs_max = 0;

	for (size_t i = 0; i < version->table_count; i++) {
		stats->table_raw_bytes += version->tables[i].handle->summary.raw_bytes;
		stats->table_bytes += table_handle_size(version->tables[i].handle);
	}
	for (unsigned tree = 0; tree < LSM_TREES_MAX; tree++) {
		const struct tree_runs *runs = &version->trees[tree];
		uint64_t largest = 0;

		for (size_t i = 0; i < runs->count; i++) {
			uint64_t bytes = run_bytes(&runs->runs[i]);

			largest = MAX(largest, bytes);
		}
		needed += largest;
		runs_max = MAX(runs_max, runs->count);
	}

	stats->write_amplification =
		ratio(stats->log_bytes + stats->flush_bytes + stats->compaction_bytes +
			      stats->reclamation_bytes,
		      stats->user_bytes);
	stats->read_amplification = (double)runs_max;
	stats->space_amplification = ratio(stats->table_bytes + stats->value_bytes, needed);
}
