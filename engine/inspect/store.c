/* The shape of an open store. */
#include "db/listing.h"
#include "gc/gc.h"
#include "inspect/walk.h"
#include "remote/fetch/tier.h"
#include "remote/remote.h"

static void tell_level(struct walk *walk, unsigned tree, const struct run *runs, size_t count)
{
	uint64_t tables = 0, bytes = 0;

	for (size_t i = 0; i < count; i++) {
		tables += runs[i].count;
		bytes += run_bytes(&runs[i]);
	}
	TELL(walk, 1, "level", lsm_number("tree", tree), lsm_number("level", runs->placement.level),
	     lsm_number("runs", count), lsm_number("tables", tables), lsm_number("size", bytes));

	for (size_t i = 0; i < count; i++) {
		for (size_t t = 0; t < runs[i].count; t++) {
			struct table_info info = placed_table_info(&runs[i].tables[t]);

			walk_table_info(walk, 2, &info);
		}
	}
}

static void tell_tree(struct walk *walk, const struct read_state *read_state, unsigned tree)
{
	const struct tree_runs *all = &read_state->version->trees[tree];
	const struct tree_names *names = &read_state->env->trees[tree].names;

	TELL(walk, 0, "tree", lsm_number("tree", tree), lsm_text("name", names->name),
	     lsm_if(names->merge[0], lsm_text("merge", names->merge)));
	if (all->level0_count > 0)
		tell_level(walk, tree, all->runs, all->level0_count);
	for (size_t i = all->level0_count; i < all->count; i++)
		tell_level(walk, tree, &all->runs[i], 1);
}

static int tell_snapshots(struct walk *walk, struct lsm *db)
{
	CLEANUP(freep) struct lsm_snapshot_info *snapshots = NULL;
	size_t count = 0;
	int r = lsm_snapshot_list(db, &snapshots, &count);

	for (size_t i = 0; i < count; i++)
		walk_snapshot(walk, 0, &snapshots[i]);
	return r;
}

static int tell_committed_values(struct walk *walk, struct lsm *db)
{
	CLEANUP(freep) struct value_file **files = NULL;
	struct held_states held;
	size_t count = 0;
	int counted = gc_mark_live(db_versions(db), NULL, &held);
	int r = value_store_list(db_values(db), &files, &count);

	if (!walk_check(walk, counted))
		walk_tell_damage(walk,
				 LSM_FACT(0, "damage", lsm_text("part", "lists of live bytes"),
					  lsm_text("cause", lsm_strerror(counted))));

	for (size_t i = 0; i < count; i++) {
		const struct value_file_info *info = &files[i]->info;
		struct file_name name = name_of(&info->identity);

		TELL(walk, 0, "values", lsm_text("file", name.text), lsm_number("size", info->size),
		     lsm_number("segments", info->member_count),
		     lsm_number("payload", info->payload),
		     lsm_if(counted == 0, lsm_number("live", files[i]->live)),
		     lsm_if(tier_is_evicted(remote_of(db)->tier, &info->identity),
			    lsm_flag("evicted", true)));
	}
	return r;
}

static int tell_replayed_segments(struct walk *walk, struct lsm *db)
{
	CLEANUP(listing_release) struct listing listing = { 0 };
	int r = listing_read(db_env(db)->storage, &listing);

	for (size_t i = 0; r == 0 && i < listing.count; i++) {
		const struct listed_file *listed = &listing.files[i];
		struct file_name name = file_name_of(listed->kind, listed->number);
		const struct value_file *file;

		if (listed->kind != FILE_SEGMENT ||
		    listed->number < version_set_counters(db_versions(db)).replay_segment)
			continue;
		file = value_store_segment(db_values(db), listed->number);
		if (file && !file->committed)
			TELL(walk, 0, "log", lsm_text("file", name.text),
			     lsm_number("size", store_file_size(file->file)));
	}
	return r;
}

int lsm_inspect_store(struct lsm *db, const struct lsm_inspector *inspector)
{
	CLEANUP(read_state_unrefp)
	struct read_state *read_state = read_state_acquire(db_versions(db), NULL);
	struct walk walk = { .inspector = inspector };
	int r;

	if (!db_env(db)->options.read_only || CHECK_RESERVED(inspector, NULL) < 0)
		return -EINVAL;

	TELL(&walk, 0, "store", id_field("id", &db_env(db)->store),
	     lsm_number("seq", lsm_sequence(db)),
	     lsm_number("flushed_seq", version_set_counters(db_versions(db)).last_seq),
	     lsm_number("replay_segment", version_set_counters(db_versions(db)).replay_segment));
	for (unsigned tree = 0; tree < db_env(db)->tree_count; tree++)
		tell_tree(&walk, read_state, tree);
	for (size_t i = 0; i < read_state->version->losses.count; i++)
		walk_loss(&walk, 0, read_state->version->losses.items[i]);

	r = tell_committed_values(&walk, db);
	if (r == 0)
		r = tell_replayed_segments(&walk, db);
	if (r == 0)
		r = tell_snapshots(&walk, db);
	return r < 0 ? r : walk.result;
}

int lsm_inspect_history(struct lsm *db, const struct lsm_inspector *inspector)
{
	struct catalog *catalog;
	struct manifest_state state;
	const struct manifest_copy *copies = state.copies;
	int r;

	if (CHECK_RESERVED(inspector, NULL) < 0)
		return -EINVAL;

	catalog = calloc(1, sizeof(*catalog));
	if (!catalog)
		return -ENOMEM;

	r = manifest_load(db_env(db)->storage, db_env(db)->options.key, &state, catalog, NULL);
	catalog_free(catalog);
	if (r == -ENOMEM)
		return r;

	if (copies[0].edits == 0 && copies[1].edits == 0) {
		struct walk walk = { .inspector = inspector };

		walk_damage(&walk, "manifest", copies[0].valid_size, 0, -EUCLEAN);
		return walk.result;
	}
	return inspect_file(db_env(db)->storage,
			    file_name_of(FILE_MANIFEST, copies[1].edits > copies[0].edits).text,
			    inspector);
}
