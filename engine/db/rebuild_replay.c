/* For a rebuild: the point from which the log is replayed. */
#include "db/rebuild_private.h"
#include "log/audit.h"

/* The flushes that the files show. */
struct flushes {
	uint64_t certain;    /* a replay point that was committed */
	uint64_t last;       /* that of the last flush that left a table */
	uint64_t last_seq;   /* the highest in any table */
	uint32_t last_trees; /* a bit for each tree that has a table of the last flush */
};

static bool counts_as_flushed(const struct found *table)
{
	return is_table(table) && table->has_root &&
	       table->root.origin.replay_segment <= UINT32_MAX;
}

static struct flushes find_flushes(const struct rebuild *rebuild, uint64_t committed)
{
	const struct found *end = rebuild->files + rebuild->listing->count;
	struct flushes flushes = { .certain = committed, .last = committed };

	for (const struct found *table = rebuild->files; table < end; table++)
		if (counts_as_flushed(table))
			flushes.last = MAX(flushes.last, table->root.origin.replay_segment);

	for (const struct found *table = rebuild->files; table < end; table++) {
		const struct table_origin *origin = &table->root.origin;

		if (!counts_as_flushed(table))
			continue;

		flushes.last_seq = MAX(flushes.last_seq, table->root.summary.seq_max);
		if (origin->replay_segment < flushes.last || origin->input_count > 0)
			flushes.certain = MAX(flushes.certain, origin->replay_segment);
		else
			flushes.last_trees |= UINT32_C(1) << origin->tree;
	}
	return flushes;
}

/*
 * Flushes run one at a time, so only the last can lack tables. It is undone if the log has all
 * that its tables have, or if the log is only damaged and the flush is seen to be unfinished.
 */
static int choose_replay_point(const struct rebuild *rebuild, struct flushes flushes, uint64_t *ret)
{
	struct log_audit audit = { flushes.certain, .end = flushes.last };
	int r;

	*ret = flushes.last;
	if (flushes.certain == flushes.last ||
	    flushes.last - flushes.certain > rebuild->listing->count)
		return 0;

	r = log_audit(rebuild->recovery->db->env, &audit);
	if (r < 0)
		return r;

	if (audit.last_seq >= flushes.last_seq &&
	    (audit.fault == 0 || (!audit.lacks_segment && audit.trees & ~flushes.last_trees)))
		*ret = flushes.certain;
	return 0;
}

uint64_t rebuild_newest_seq_before(const struct rebuild *rebuild, uint64_t replay_segment)
{
	const struct found *end = rebuild->files + rebuild->listing->count;
	uint64_t seq = 0;

	for (const struct found *table = rebuild->files; table < end; table++)
		if (is_table(table) && (table->has_root || !table->dead) &&
		    table->root.origin.replay_segment <= replay_segment)
			seq = MAX(seq, table->root.summary.seq_max);
	return seq;
}

/* Looks for a table that is lacking, of which a replay from there brings something back. */
static int find_hole_in_log(struct rebuild *rebuild, uint64_t replay_segment)
{
	uint64_t seq = rebuild_newest_seq_before(rebuild, replay_segment);
	struct segment_start start = { 0 };
	int r = log_segment_start(rebuild->recovery->db->env, replay_segment, &start);

	if (r < 0)
		return r == -ENOENT || error_is_damage(r) ? 0 : r;

	for (size_t i = 0; i < rebuild->hole_count && !rebuild->rewound_for; i++) {
		const struct table_info *hole = hole_at(rebuild, i);

		if (hole->summary.seq_max > seq && hole->summary.seq_max >= start.seq)
			rebuild->rewound_for = hole;
	}
	return 0;
}

int rebuild_judge_flushes(struct rebuild *rebuild)
{
	const struct counters *hinted = &rebuild->hints.counters;
	const struct found *end = rebuild->files + rebuild->listing->count;
	uint64_t *replay_segment = &rebuild->counters.replay_segment;
	uint64_t committed = MAX(hinted->replay_segment, 1);
	struct flushes flushes = find_flushes(rebuild, committed);
	int r = 0;

	if (rebuild->hole_count > 0) {
		r = choose_replay_point(rebuild, find_flushes(rebuild, 1), replay_segment);
		if (r == 0 && *replay_segment < committed)
			r = find_hole_in_log(rebuild, *replay_segment);
	}
	if (r == 0 && !rebuild->rewound_for)
		r = choose_replay_point(rebuild, flushes, replay_segment);
	if (r < 0 || *replay_segment == flushes.last)
		return r;

	rebuild->recovery->flushed =
		(struct log_extent){ flushes.last, MAX(flushes.last_seq, hinted->last_seq) };
	for (struct found *table = rebuild->files; table < end; table++)
		if (is_table(table) && table->root.origin.replay_segment > *replay_segment)
			table->dead = true;
	return 0;
}

/* Entries that were merged away leave no trace in the tables, but the log knows where it began. */
int rebuild_follow_log(struct rebuild *rebuild)
{
	const struct found *segment = find(rebuild, FILE_SEGMENT, rebuild->counters.replay_segment);
	const struct env *env = rebuild->recovery->db->env;
	CLEANUP(file_closep) struct file *file = NULL;
	CLEANUP(record_reader_release) struct record_reader reader = { .tolerant = true };
	struct record record;
	int r;

	if (!segment || !segment->has_header)
		return 0;

	r = storage_open(env->storage, file_name_of(FILE_SEGMENT, segment->header.number).text,
			 OPEN_READ, &file);
	if (r < 0)
		return r;

	reader.file = file;
	reader.key = env->options.key;
	reader.size = segment->size;
	reader.salt = file_id_salt(&segment->header.id);
	reader.sync_marker_salt = sync_marker_salt(&env->store, segment->header.number);
	for (uint64_t offset = FILE_HEADER_SIZE; (r = record_read(&reader, offset, &record)) > 0;
	     offset = record_end(&record)) {
		uint64_t before =
			record.type == RECORD_SYNC_MARKER ? record.seq : MAX(record.seq, 1) - 1;

		if (record.type != RECORD_SYNC_MARKER || offset == FILE_HEADER_SIZE)
			rebuild->counters.last_seq = MAX(rebuild->counters.last_seq, before);
		if (record.type != RECORD_SYNC_MARKER)
			return 0;
	}
	return r;
}
