/* What a loss takes, what it leaves, and how it ends. */
#include "fixture.h"
#include "lsm_remote.h"
#include "support/current_version.h"
#include "support/edits.h"
#include "support/memory_objects.h"
#include "table/block_io.h"
#include "table/filter.h"

/* The two keys of the sparse table. Its one block spans nearly all others. */
#define LOW 10
#define HIGH 150

#define SMALL 24
#define LARGE 3000 /* stays in the log */
#define SECTOR_SIZE 4096

#define LOST(...) ((const bool[KEYS]){ __VA_ARGS__ })
#define NONE_LOST LOST(false)
#define BOTH_LOST LOST([LOW] = true, [HIGH] = true)

/* A store, and a sound copy of the table that a test harms. */
struct scene {
	struct world *world;
	unsigned tree;
	struct file_name table;
	struct buffer backup;
};

static void scene_release(struct scene *scene)
{
	world_free(scene->world);
	buffer_release(&scene->backup);
}

#define SCENE CLEANUP(scene_release) struct scene
#define SNAPSHOT CLEANUP(lsm_snapshot_releasep) struct lsm_snapshot *

DEFINE_CLEANUP(struct lsm, lsm_close)
DEFINE_CLEANUP(struct lsm_diff, lsm_diff_free)
DEFINE_CLEANUP(struct lsm_iter, lsm_iter_free)
DEFINE_CLEANUP(struct lsm_snapshot, lsm_snapshot_release)

/* ---- Setting the scene ---- */

static struct lsm *open_on(struct lsm_storage *storage)
{
	struct lsm_options options = options_on(storage);
	struct lsm *db = NULL;

	options.table_size = MIB;
	assert_ok(lsm_open(NULL, &options, &db, NULL));
	return db;
}

static void reopen(struct scene *scene)
{
	assert_ok(lsm_close(TAKE(scene->world->db)));
	scene->world->db = open_on(scene->world->storage);
}

static void put_keys(struct scene *scene, unsigned start, unsigned end, size_t size)
{
	for (unsigned key = start; key < end; key++)
		world_put(scene->world, scene->tree, key, size, false);
}

static void compact(struct scene *scene)
{
	assert_ok(lsm_compact(scene->world->db));
}

/* Every key in the last level, and the snapshot "then" of that. */
static struct scene filled(unsigned tree, size_t size)
{
	struct scene scene = { world_new(1), .tree = tree };
	struct world *world = scene.world;

	/* As one table, since a flush would end its own at a gap that spans several. */
	reopen(&scene);
	put_keys(&scene, 0, KEYS, size);
	compact(&scene);
	assert_ok(lsm_snapshot_create(world->db, "then", NULL));
	for (unsigned key = 0; key < KEYS; key++)
		buffer_append(&world->snapshot.values[tree][key],
			      buffer_slice(&world->present.values[tree][key]));
	return scene;
}

/* Closes the store. The writes since the last flush make the table to harm. */
static void seal(struct scene *scene)
{
	world_close(scene->world);
	scene->table = file_at(scene->world->storage, FILE_TABLE, -1);
	assert_ok(memory_storage_get(scene->world->storage, scene->table.text, &scene->backup));
}

static void add_sparse_table(struct scene *scene, size_t size)
{
	put_keys(scene, LOW, LOW + 1, size);
	put_keys(scene, HIGH, HIGH + 1, size);
	seal(scene);
}

static void damage_block(struct scene *scene, enum block_kind kind)
{
	struct lsm_storage *storage = scene->world->storage;

	flip(storage, scene->table.text,
	     block_offset(storage, scene->table.text, (int)kind, 0) + BLOCK_HEADER_SIZE);
}

static size_t loss_count(struct lsm *db)
{
	return current_version(db)->losses.count;
}

static void record_loss(struct scene *scene)
{
	reopen(scene);
	compact(scene);
	assert_int_equal(loss_count(scene->world->db), 1);
}

/* Open, with the newest versions of LOW and HIGH on record as lost. */
static struct scene with_loss(unsigned tree, size_t size)
{
	struct scene scene = filled(tree, size);

	add_sparse_table(&scene, size);
	damage_block(&scene, BLOCK_DATA);
	record_loss(&scene);
	return scene;
}

/* Lists the closed store's table anew: at `level`, and perhaps as release 0.1 did. */
static void relist(struct scene *scene, unsigned level, bool with_segments)
{
	CLEANUP(buffer_release) struct buffer fields = { 0 }, edit = { 0 };
	struct lsm *db = open_read_only(scene->world->storage, false);
	const struct placed_table *table = current_version(db)->tables;
	struct table_info info;

	while (strcmp(file_name_of(FILE_TABLE, table_handle_number(table->handle)).text,
		      scene->table.text) != 0)
		table++;
	info = placed_table_info(table);
	info.placement = (struct placement){ .level = level };
	if (!with_segments)
		info.segments = (struct segment_bounds){ 0 };
	table_info_encode(&info, &fields);
	if (!with_segments)
		fields.size -= 2;

	edit_field_encode(&(struct edit_field){ .tag = FIELD_REMOVE, .removed = info.identity },
			  &edit);
	encode_varint(&edit, FIELD_TABLE);
	encode_bytes(&edit, buffer_slice(&fields));
	assert_ok(lsm_close(db));
	append_edit(scene->world->storage, buffer_slice(&edit));
}

static struct lsm_snapshot *named(struct lsm *db, const char *name)
{
	struct lsm_snapshot *snapshot = NULL;

	assert_int_equal(lsm_snapshot_open(db, name, &snapshot, NULL), 1);
	return snapshot;
}

static void roll_back(struct scene *scene, const char *name)
{
	struct lsm_options options = options_on(scene->world->storage);
	struct lsm_rollback_options how = { name, .discard_later = true };

	assert_ok(lsm_close(TAKE(scene->world->db)));
	assert_ok(lsm_rollback(NULL, &options, &how, NULL));
	reopen(scene);
}

/* ---- Judging ---- */

/* Exactly the keys in `lost` must give an error. */
struct reading {
	struct lsm *db;
	const struct lsm_snapshot *snapshot;
	unsigned tree;
	const struct buffer *values;
	const bool *lost;
};

static void expect_key(const struct reading *reading, unsigned key, int result,
		       const struct lsm_value *value)
{
	const struct buffer *wanted = &reading->values[key];
	int expected = reading->lost[key] ? -EUCLEAN : wanted->size > 0;

	if (result != expected)
		fail_msg("key %u gave %d instead of %d", key, result, expected);
	if (result > 0)
		assert_true(slice_equal(slice_of(value->data, value->size), buffer_slice(wanted)));
}

static void expect_gets(const struct reading *reading)
{
	struct key names[KEYS];
	struct lsm_key keys[KEYS];
	struct lsm_value values[KEYS];
	int results[KEYS];

	for (unsigned key = 0; key < KEYS; key++) {
		CLEANUP(lsm_value_release) struct lsm_value value = { 0 };

		names[key] = key_of(key);
		keys[key] = (struct lsm_key){ reading->tree, names[key].text, KEY_SIZE };
		expect_key(reading, key,
			   lsm_get(reading->db, reading->snapshot, reading->tree, names[key].text,
				   KEY_SIZE, &value),
			   &value);
	}

	assert_ok(lsm_multi_get(reading->db, reading->snapshot, keys, KEYS, values, results));
	for (unsigned key = 0; key < KEYS; key++) {
		expect_key(reading, key, results[key], &values[key]);
		lsm_value_release(&values[key]);
	}
}

static bool is_within(struct lsm_damage damage, unsigned key)
{
	struct key name = key_of(key);
	struct slice bytes = slice_of(name.text, KEY_SIZE);

	return slice_compare(slice_of(damage.start, damage.start_size), bytes) <= 0 &&
	       slice_compare(bytes, slice_of(damage.end, damage.end_size)) < 0;
}

static unsigned number_of(const void *key)
{
	struct key name = { "" };

	memcpy(name.text, key, KEY_SIZE);
	return (unsigned)strtoul(name.text + 1, NULL, 10);
}

/* It yields every readable key, and reports a stretch over each lost one. */
static void expect_walk(const struct reading *reading, bool reverse)
{
	struct lsm_iter_options options = { .snapshot = reading->snapshot };
	CLEANUP(lsm_iter_freep) struct lsm_iter *iter = NULL;
	bool met[KEYS] = { false };

	assert_ok(lsm_iter_new(reading->db, reading->tree, &options, &iter));
	for (int r = reverse ? lsm_iter_last(iter) : lsm_iter_first(iter); r != 0;
	     r = reverse ? lsm_iter_prev(iter) : lsm_iter_next(iter)) {
		unsigned key;
		size_t size;

		if (r == -EUCLEAN) {
			for (key = 0; key < KEYS; key++)
				met[key] |=
					reading->lost[key] && is_within(lsm_iter_damage(iter), key);
			continue;
		}
		assert_int_equal(r, 1);
		assert_ok(lsm_iter_load(iter));
		key = number_of(lsm_iter_key(iter, &size));
		expect_key(reading, key, r, lsm_iter_value(iter));
		met[key] = true;
	}
	for (unsigned key = 0; key < KEYS; key++)
		assert_int_equal(met[key], reading->lost[key] || reading->values[key].size > 0);
}

static void expect(struct reading reading)
{
	expect_gets(&reading);
	expect_walk(&reading, false);
	expect_walk(&reading, true);
}

static struct reading present_of(const struct scene *scene, struct lsm *db, const bool *lost)
{
	return (struct reading){ db, NULL, scene->tree, scene->world->present.values[scene->tree],
				 lost };
}

static void expect_present(const struct scene *scene, const bool *lost)
{
	expect(present_of(scene, scene->world->db, lost));
}

/* That `snapshot`, or else the present, has all that "then" had. */
static void expect_as_then(const struct scene *scene, struct lsm *db,
			   const struct lsm_snapshot *snapshot)
{
	expect((struct reading){ db, snapshot, scene->tree,
				 scene->world->snapshot.values[scene->tree], NONE_LOST });
}

static void expect_then(const struct scene *scene, struct lsm *db)
{
	SNAPSHOT then = named(db, "then");

	expect_as_then(scene, db, then);
}

static bool declares_losses(struct lsm_storage *storage)
{
	/* The item: tag 2, of 8 bytes, class 2 and the name. */
	struct slice item = slice_of("\2\10\2\6losses", 10);

	return edits_contain(storage, 0, item) || edits_contain(storage, 1, item);
}

static void put_back(struct scene *scene)
{
	assert_ok(lsm_close(TAKE(scene->world->db)));
	assert_ok(memory_storage_put(scene->world->storage, scene->table.text,
				     buffer_slice(&scene->backup)));
}

static void expect_whole_after_repair(struct scene *scene)
{
	assert_ok(lsm_close(TAKE(scene->world->db)));
	assert_int_equal(repair(scene->world->storage).repaired.lost, 0);
	assert_false(declares_losses(scene->world->storage));
	reopen(scene);
	expect_present(scene, NONE_LOST);
	compact(scene);
	expect_present(scene, NONE_LOST);
	expect_then(scene, scene->world->db);
}

static void expect_whole_with_backup(struct scene *scene)
{
	put_back(scene);
	expect_whole_after_repair(scene);
}

/* ---- What a loss takes ---- */

static void keys_that_the_filter_rules_out_stay_readable(void **state)
{
	SCENE scene = with_loss(COUNTS, SMALL);

	expect_present(&scene, BOTH_LOST);
	reopen(&scene);
	put_keys(&scene, 70, 90, SMALL);
	compact(&scene);
	expect_present(&scene, BOTH_LOST);
}

/* An iterator reports no damage under such a prefix, so it would skip a stale key in silence. */
static void a_false_positive_is_not_stale_if_its_prefix_is_ruled_out(void **state)
{
	struct slice lost = slice_of_string("a-lost"), sound = slice_of_string("b-sound");
	const uint64_t hashes[] = { filter_hash(lost), filter_hash(slice_of(lost.data, 2)),
				    filter_hash(sound) };
	struct lost_keys range = { slice_of_string("a"), slice_of_string("c"), .seq_max = 7 };
	struct loss loss = { .prefix_size = 2, .ranges = &range, .range_count = 1 };
	CLEANUP(buffer_release) struct buffer filter = { 0 };

	filter_build(hashes, ARRAY_SIZE(hashes), 10, &filter);
	range.filter = buffer_slice(&filter);
	loss.filter_probes = filter_probes(10);

	assert_true(loss_may_hold_prefix(&loss, &range, slice_of(lost.data, 2)));
	assert_int_equal(loss_seq_of_key(&loss, lost), range.seq_max);
	assert_false(loss_may_hold_prefix(&loss, &range, slice_of(sound.data, 2)));
	assert_int_equal(loss_seq_of_key(&loss, sound), 0);
}

static void a_repair_takes_no_more_than_a_compaction(void **state)
{
	SCENE scene = filled(COUNTS, SMALL);

	add_sparse_table(&scene, SMALL);
	damage_block(&scene, BLOCK_DATA);
	assert_int_equal(repair(scene.world->storage).repaired.lost, 1);
	reopen(&scene);
	expect_present(&scene, BOTH_LOST);
	expect_then(&scene, scene.world->db);
}

static void an_older_snapshot_loses_nothing_even_without_a_filter(void **state)
{
	SCENE scene = filled(COUNTS, SMALL);

	add_sparse_table(&scene, SMALL);
	remove_file(scene.world->storage, scene.table.text);
	reopen(&scene);
	expect_then(&scene, scene.world->db);
	record_loss(&scene);
	expect_then(&scene, scene.world->db);
	expect_present(&scene, LOST([LOW... HIGH] = true));
}

/* A run can lie over a table whose other keys were written later. */
static void what_a_newer_run_holds_stays_readable(void **state)
{
	for (int missing = 0; missing < 2; missing++) {
		SCENE scene = filled(COUNTS, SMALL);

		put_keys(&scene, 80, 81, SMALL);
		world_delete_range(scene.world, COUNTS, 60, 70);
		world_flush(scene.world);
		add_sparse_table(&scene, SMALL);
		relist(&scene, LSM_LEVELS - 2, true);
		damage_block(&scene, BLOCK_DATA);
		damage_block(&scene, BLOCK_FILTER);
		if (missing)
			remove_file(scene.world->storage, scene.table.text);

		record_loss(&scene);
		assert_int_equal(current_version(scene.world->db)->trees[COUNTS].count, 1);
		expect_present(&scene,
			       LOST([LOW... 59] = true, [70 ... 79] = true, [81 ... HIGH] = true));
		expect_whole_with_backup(&scene);
	}
}

/* Nothing lies under these deletes but the loss. */
static void deletes_over_a_loss_are_kept(void **state)
{
	SCENE scene = filled(COUNTS, SMALL);
	struct world *world = scene.world;

	scene.tree = BLOBS;
	put_keys(&scene, 80, 81, SMALL);
	add_sparse_table(&scene, SMALL);
	damage_block(&scene, BLOCK_DATA);
	record_loss(&scene);

	assert_ok(lsm_delete(world->db, BLOBS, key_of(LOW).text, KEY_SIZE, NULL));
	buffer_clear(&world->present.values[BLOBS][LOW]);
	world_delete_range(world, BLOBS, HIGH - 2, HIGH + 2);
	for (int round = 0; round < 2; round++) {
		put_keys(&scene, 0, 1, SMALL);
		put_keys(&scene, KEYS - 1, KEYS, SMALL);
		compact(&scene);
		expect_present(&scene, LOST([80] = true));
	}
	expect_whole_with_backup(&scene);
}

static void add_one(struct scene *scene, unsigned key)
{
	struct buffer *count = &scene->world->present.values[COUNTS][key];
	const uint8_t one[8] = { 1 };
	struct lsm_batch *batch = NULL;

	if (count->size == 0)
		encode_le64(count, 0);
	store_le64(count->data, load_le64(count->data) + 1);
	assert_ok(lsm_batch_new(scene->world->db, &batch));
	lsm_batch_merge(batch, COUNTS, key_of(key).text, KEY_SIZE, one, sizeof(one));
	assert_ok(lsm_write(scene->world->db, batch, NULL));
	lsm_batch_free(batch);
}

/* LOW loses an operand between a value and an operand, and HIGH a value between two operands. */
static void operands_are_not_merged_across_a_loss(void **state)
{
	SCENE scene = filled(COUNTS, SMALL);

	put_keys(&scene, LOW, LOW + 1, SMALL);
	add_one(&scene, HIGH);
	world_flush(scene.world);
	add_one(&scene, LOW);
	put_keys(&scene, HIGH, HIGH + 1, SMALL);
	seal(&scene);
	damage_block(&scene, BLOCK_DATA);

	reopen(&scene);
	for (int round = 0; round < 2; round++) {
		add_one(&scene, LOW);
		add_one(&scene, 80);
		add_one(&scene, HIGH);
		compact(&scene);
		expect_present(&scene, BOTH_LOST);
	}
	expect_whole_with_backup(&scene);
}

static void damage_outside_the_data_blocks_loses_nothing(void **state)
{
	static const int kinds[] = { BLOCK_INDEX, BLOCK_FILTER, BLOCK_ROOT, 0 /* the footer */ };

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		SCENE scene = filled(COUNTS, SMALL);

		put_keys(&scene, LOW, HIGH, SMALL);
		world_delete_range(scene.world, COUNTS, 5, 20);
		seal(&scene);
		if (kinds[i])
			damage_block(&scene, kinds[i]);
		else
			flip(scene.world->storage, scene.table.text,
			     (int64_t)scene.backup.size - 1);

		reopen(&scene);
		compact(&scene);
		assert_int_equal(loss_count(scene.world->db), 0);
		expect_present(&scene, NONE_LOST);
		expect_whole_after_repair(&scene);
	}
}

static void fail_second_sector(void *name, const struct memory_call *call,
			       struct memory_outcome *outcome)
{
	if (call->kind == CALL_READ && strncmp(call->name, name, strlen(name)) == 0 &&
	    call->offset < 2 * (uint64_t)SECTOR_SIZE && call->offset + call->size > SECTOR_SIZE)
		outcome->error = -EIO;
}

static void a_bad_sector_costs_its_keys_until_it_reads_again(void **state)
{
	const size_t size = 90;
	SCENE scene = filled(COUNTS, SMALL);
	struct losses losses;

	put_keys(&scene, 0, KEYS, size);
	seal(&scene);
	memory_storage_set_hook(scene.world->storage, fail_second_sector, scene.table.text);
	record_loss(&scene);

	/* A block of up to three keys sticks out at each end. */
	losses = world_compare(scene.world, scene.world->db, false);
	assert_in_range(losses.keys, 1, SECTOR_SIZE / size + 6);
	expect_present(&scene, losses.lost[COUNTS]);

	memory_storage_set_hook(scene.world->storage, NULL, NULL);
	expect_whole_after_repair(&scene);
}

static void a_storage_that_reads_nothing_records_no_loss(void **state)
{
	static const unsigned kinds[] = { CALL_READ, CALL_OPEN };

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		struct memory_fault fault = { kinds[i], .persistent = true, .outcome.error = -EIO };
		SCENE scene = filled(COUNTS, SMALL);

		add_sparse_table(&scene, SMALL);
		reopen(&scene);
		memory_storage_set_fault(scene.world->storage, &fault);
		assert_int_equal(lsm_compact(scene.world->db), -EIO);
		memory_storage_set_fault(scene.world->storage, NULL);

		compact(&scene);
		assert_false(declares_losses(scene.world->storage));
		expect_present(&scene, NONE_LOST);
	}
}

static uint64_t value_bytes(struct scene *scene)
{
	struct lsm_stats stats;

	lsm_stats(scene->world->db, &stats);
	return stats.value_bytes;
}

static void upkeep_goes_on_without_a_table(bool with_segments)
{
	const unsigned count = 60;
	SCENE scene = filled(COUNTS, SMALL);
	uint64_t kept;

	scene.tree = BLOBS;
	put_keys(&scene, 0, count, LARGE);
	compact(&scene);
	put_keys(&scene, 100, 130, LARGE);
	seal(&scene);
	relist(&scene, LSM_LEVELS - 2, with_segments);
	remove_file(scene.world->storage, scene.table.text);

	reopen(&scene);
	put_keys(&scene, 0, count, LARGE);
	assert_ok(lsm_settle(scene.world->db));
	record_loss(&scene);
	kept = value_bytes(&scene);
	if (with_segments)
		assert_true(kept < (uint64_t)(count + 30 + count / 2) * LARGE);

	for (int round = 0; round < 4; round++) {
		put_keys(&scene, 0, count, LARGE);
		compact(&scene);
	}
	assert_true(value_bytes(&scene) < kept + (uint64_t)(count + count / 2) * LARGE);
	expect_present(&scene, LOST([100 ... 129] = true));
	expect_whole_with_backup(&scene);
}

static void a_missing_table_keeps_only_its_own_segments(void **state)
{
	upkeep_goes_on_without_a_table(true);
}

static void a_missing_table_without_segment_bounds_keeps_no_later_ones(void **state)
{
	upkeep_goes_on_without_a_table(false);
}

/* ---- How it ends ---- */

static void a_table_that_is_put_back_brings_every_value(void **state)
{
	SCENE scene = with_loss(BLOBS, LARGE);

	for (int round = 0; round < 3; round++) {
		put_keys(&scene, LOW, 50, LARGE);
		compact(&scene);
		reopen(&scene);
	}
	expect_present(&scene, LOST([HIGH] = true));
	expect_whole_with_backup(&scene);
}

static void a_table_that_is_put_back_outlasts_an_open(void **state)
{
	SCENE scene = with_loss(BLOBS, LARGE);

	put_back(&scene);
	reopen(&scene);
	compact(&scene);
	expect_whole_after_repair(&scene);
}

/* The table has writes from both sides of the snapshot, and only the earlier may come back. */
static void a_table_is_put_back_after_a_rollback(void **state)
{
	static const uint8_t later[LARGE];
	SCENE scene = filled(BLOBS, LARGE);
	struct lsm *db = scene.world->db;

	put_keys(&scene, LOW, LOW + 1, LARGE);
	assert_ok(lsm_snapshot_create(db, "between", NULL));
	assert_ok(lsm_put(db, BLOBS, key_of(LOW).text, KEY_SIZE, later, LARGE, NULL));
	assert_ok(lsm_put(db, BLOBS, key_of(HIGH).text, KEY_SIZE, later, LARGE, NULL));
	seal(&scene);
	damage_block(&scene, BLOCK_DATA);
	record_loss(&scene);

	roll_back(&scene, "between");
	put_keys(&scene, 20, 50, LARGE);
	compact(&scene);
	expect_present(&scene, BOTH_LOST);
	expect_whole_with_backup(&scene);
}

static void expect_errors_in(const struct scene *scene, const char *name)
{
	struct reading reading = present_of(scene, scene->world->db, BOTH_LOST);
	SNAPSHOT snapshot = named(reading.db, name);

	reading.snapshot = snapshot;
	expect(reading);
}

static void an_accepted_loss_stays_only_for_the_snapshots_that_saw_it(void **state)
{
	SCENE scene = with_loss(COUNTS, SMALL);
	struct world *world = scene.world;
	struct lsm_snapshot *stale = NULL;

	assert_ok(lsm_snapshot_create(world->db, "during", NULL));
	assert_ok(lsm_snapshot_new_stale(world->db, &stale));
	expect_as_then(&scene, world->db, stale);
	lsm_snapshot_release(stale);
	expect_present(&scene, BOTH_LOST);

	assert_ok(lsm_accept_losses(world->db));
	assert_ok(lsm_snapshot_create(world->db, "after", NULL));
	for (int round = 0; round < 2; round++) {
		expect_as_then(&scene, world->db, NULL);
		expect_errors_in(&scene, "during");
		assert_true(declares_losses(world->storage));
		world_crash(world);
		record_loss(&scene);
	}

	assert_ok(lsm_snapshot_delete(world->db, "during"));
	assert_ok(lsm_settle(world->db));
	assert_int_equal(loss_count(world->db), 0);
	assert_false(declares_losses(world->storage));
	expect_as_then(&scene, world->db, NULL);
}

static void a_loss_that_no_snapshot_saw_ends_when_it_is_accepted(void **state)
{
	SCENE scene = with_loss(COUNTS, SMALL);

	assert_ok(lsm_accept_losses(scene.world->db));
	assert_false(declares_losses(scene.world->storage));
	expect_as_then(&scene, scene.world->db, NULL);
}

/* ---- With other features ---- */

static void a_rollback_goes_back_to_the_loss_or_to_before_it(void **state)
{
	SCENE scene = with_loss(COUNTS, SMALL);

	assert_ok(lsm_snapshot_create(scene.world->db, "during", NULL));
	assert_ok(lsm_accept_losses(scene.world->db));
	roll_back(&scene, "during");
	expect_present(&scene, BOTH_LOST);

	roll_back(&scene, "then");
	expect_as_then(&scene, scene.world->db, NULL);
	assert_false(declares_losses(scene.world->storage));
}

/* A copy of the present has the loss, and one of the snapshot "then" has none. */
static void expect_copy(const struct scene *scene, struct lsm_storage *storage,
			const char *snapshot)
{
	CLEANUP(lsm_closep) struct lsm *db = open_on(storage);

	assert_int_equal(declares_losses(storage), !snapshot);
	assert_ok(lsm_compact(db));
	expect_then(scene, db);
	if (snapshot)
		expect_as_then(scene, db, NULL);
	else
		expect(present_of(scene, db, BOTH_LOST));
}

static const char *const moments[] = { NULL, "then" };

static void a_fork_carries_the_loss(void **state)
{
	SCENE scene = with_loss(BLOBS, LARGE);

	for (size_t i = 0; i < ARRAY_SIZE(moments); i++) {
		STORAGE fork = memory_new();
		struct lsm_checkpoint_options how = { moments[i], .storage = fork };

		assert_ok(lsm_checkpoint(scene.world->db, NULL, &how, NULL));
		expect_copy(&scene, fork, moments[i]);
	}
}

static void a_push_and_a_pull_carry_the_loss(void **state)
{
	CLEANUP(server_freep) struct server *server = server_new();
	CLEANUP(client_freep) struct lsm_objects *client = client_new(server, "s3://bucket/loss");
	SCENE scene = with_loss(BLOBS, LARGE);
	struct lsm_transfer_options push;

	lsm_transfer_options_init(&push);
	assert_ok(lsm_push(scene.world->db, client, &push, NULL, NULL, NULL, NULL));
	for (size_t i = 0; i < ARRAY_SIZE(moments); i++) {
		STORAGE pulled = memory_new();
		struct lsm_options options = options_on(pulled);
		struct lsm_pull_options how = { .snapshot = moments[i] };

		assert_ok(lsm_pull(client, NULL, &options, &how, NULL, NULL));
		expect_copy(&scene, pulled, moments[i]);
	}
}

/* The first step of a diff from `key` on. If it is a change, it must be that of `changed`. */
static int diff_from(struct lsm *db, const struct lsm_snapshot *from, const struct lsm_snapshot *to,
		     unsigned key, unsigned changed)
{
	CLEANUP(lsm_diff_freep) struct lsm_diff *diff = NULL;
	struct lsm_change change;
	int r;

	assert_ok(lsm_diff_new(db, COUNTS, from, to, &diff));
	r = lsm_diff_seek(diff, key_of(key).text, KEY_SIZE, &change);
	if (r > 0)
		assert_int_equal(number_of(change.key), changed);
	return r;
}

static void a_diff_does_not_pass_over_a_loss(void **state)
{
	SCENE scene = with_loss(COUNTS, SMALL);
	struct lsm *db = scene.world->db;
	SNAPSHOT then = named(db, "then");
	SNAPSHOT during = NULL;

	assert_ok(lsm_snapshot_new(db, &during));
	put_keys(&scene, HIGH + 5, HIGH + 6, SMALL);
	for (unsigned key = 0; key <= HIGH; key += LOW) {
		assert_int_equal(diff_from(db, then, NULL, key, 0), -EUCLEAN);
		assert_int_equal(diff_from(db, NULL, then, key, 0), -EUCLEAN);
	}
	assert_int_equal(diff_from(db, then, NULL, HIGH + 1, HIGH + 5), 1);

	/* No lost key changes between two moments after it, until the loss is accepted. */
	assert_int_equal(diff_from(db, during, NULL, 0, HIGH + 5), 1);
	assert_ok(lsm_accept_losses(db));
	assert_int_equal(diff_from(db, during, NULL, 0, 0), -EUCLEAN);
	assert_int_equal(diff_from(db, then, during, 0, 0), -EUCLEAN);
}

struct images {
	struct lsm_storage *source;
	struct lsm_storage **items;
	size_t count, capacity;
};

static void take_images(void *context, const struct memory_call *call,
			struct memory_outcome *outcome)
{
	static const enum memory_crash crashes[] = { CRASH_RANDOM, CRASH_DROP_ALL, CRASH_PROCESS };
	struct images *images = context;

	/* A crash at any other call leaves what one at the next of these does. */
	if (!(call->kind & (CALLS_CHANGING | CALLS_SYNCING)))
		return;

	assert_ok(ARRAY_RESERVE(images->items, images->capacity,
				images->count + ARRAY_SIZE(crashes)));
	for (size_t i = 0; i < ARRAY_SIZE(crashes); i++)
		images->items[images->count++] =
			memory_image(images->source, crashes[i], call->index);
}

static void a_crash_in_a_salvage_loses_no_more(void **state)
{
	SCENE scene = filled(BLOBS, SMALL);
	struct world *world = scene.world;
	struct images images = { .source = world->storage };
	struct losses before;

	put_keys(&scene, LOW, 40, 200);
	seal(&scene);
	damage_block(&scene, BLOCK_DATA);
	reopen(&scene);
	before = world_compare(world, world->db, false);
	assert_in_range(before.keys, 1, 25);

	memory_storage_set_hook(world->storage, take_images, &images);
	compact(&scene);
	memory_storage_set_hook(world->storage, NULL, NULL);
	assert_true(images.count > 30);

	for (size_t i = 0; i < images.count; i++) {
		assert_ok(lsm_close(TAKE(world->db)));
		storage_free(world->storage);
		world->storage = images.items[i];
		record_loss(&scene);
		expect_present(&scene, before.lost[BLOBS]);
		expect_whole_with_backup(&scene);
	}
	free(images.items);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(keys_that_the_filter_rules_out_stay_readable),
		cmocka_unit_test(a_false_positive_is_not_stale_if_its_prefix_is_ruled_out),
		cmocka_unit_test(a_repair_takes_no_more_than_a_compaction),
		cmocka_unit_test(an_older_snapshot_loses_nothing_even_without_a_filter),
		cmocka_unit_test(what_a_newer_run_holds_stays_readable),
		cmocka_unit_test(deletes_over_a_loss_are_kept),
		cmocka_unit_test(operands_are_not_merged_across_a_loss),
		cmocka_unit_test(damage_outside_the_data_blocks_loses_nothing),
		cmocka_unit_test(a_bad_sector_costs_its_keys_until_it_reads_again),
		cmocka_unit_test(a_storage_that_reads_nothing_records_no_loss),
		cmocka_unit_test(a_missing_table_keeps_only_its_own_segments),
		cmocka_unit_test(a_missing_table_without_segment_bounds_keeps_no_later_ones),
		cmocka_unit_test(a_table_that_is_put_back_brings_every_value),
		cmocka_unit_test(a_table_that_is_put_back_outlasts_an_open),
		cmocka_unit_test(a_table_is_put_back_after_a_rollback),
		cmocka_unit_test(an_accepted_loss_stays_only_for_the_snapshots_that_saw_it),
		cmocka_unit_test(a_loss_that_no_snapshot_saw_ends_when_it_is_accepted),
		cmocka_unit_test(a_rollback_goes_back_to_the_loss_or_to_before_it),
		cmocka_unit_test(a_fork_carries_the_loss),
		cmocka_unit_test(a_push_and_a_pull_carry_the_loss),
		cmocka_unit_test(a_diff_does_not_pass_over_a_loss),
		cmocka_unit_test(a_crash_in_a_salvage_loses_no_more),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
