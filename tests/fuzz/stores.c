#include "fuzz/stores.h"

#include "lsm_check.h"
#include "support/current_version.h"
#include "support/random.h"

/* A damaged reference may claim up to LSM_VALUE_MAX, which is within bounds but slow. */
#define READ_MAX (64 * KIB)

DEFINE_CLEANUP(struct lsm, lsm_close)
DEFINE_CLEANUP(struct lsm_iter, lsm_iter_free)
DEFINE_CLEANUP(struct lsm_batch, lsm_batch_free)

static const struct lsm_tree_options trees[] = {
	{ .name = "counts", .merge = &lsm_merge_add64, .prefix_size = 2 },
	{ .name = "values" },
};

static struct lsm_options options_of(struct lsm_storage *storage, uint64_t *seed)
{
	struct lsm_options options;

	lsm_options_init(&options);
	options_for_fuzzing(&options, storage, seed);
	options.trees = trees;
	options.tree_count = ARRAY_SIZE(trees);
	return options;
}

static int write_round(struct lsm *db, uint64_t round)
{
	CLEANUP(lsm_value_release) struct lsm_value shared = { 0 };
	CLEANUP(lsm_batch_freep) struct lsm_batch *batch = NULL;
	struct random random = { round };
	uint8_t noise[40], plain[300] = "plain";
	char key[] = "ke0";
	int r;

	REQUIRE(lsm_batch_new(db, &batch) == 0);
	for (unsigned i = 0; i < 6; i++) {
		key[2] = (char)('0' + i + round % 3);
		random_fill(&random, noise, sizeof(noise));
		lsm_batch_put(batch, 0, key, 3, plain, 20);
		if (i < 3)
			lsm_batch_put(batch, 1, key, 3, i == 1 ? plain : noise,
				      i == 1 ? sizeof(plain) : sizeof(noise));
	}
	lsm_batch_merge(batch, 0, "sum", 3, plain, 8);
	lsm_batch_delete(batch, 0, "ke2", 3);
	lsm_batch_delete_range(batch, 0, "ke4", 3, "ke6", 3);
	r = lsm_write(db, batch, &(struct lsm_write_options){ .durability = LSM_DURABILITY_SYNC });
	if (r == 0)
		r = lsm_find(db, NULL, 1, "ke2", 3, &shared);
	if (r <= 0)
		return r;

	lsm_batch_put_part(batch, 1, "part", 4, &shared, shared.size / 4, shared.size * 3 / 4);
	return lsm_write(db, batch, NULL);
}

/* A table of one damaged block, which the snapshot "damaged" sees. */
static void add_damaged_table(struct lsm *db, struct lsm_storage *storage)
{
	static const uint8_t large[40];

	REQUIRE(lsm_flush(db) == 0);
	REQUIRE(lsm_put(db, 1, "ke0", 3, large, sizeof(large), NULL) == 0);
	REQUIRE(lsm_put(db, 1, "ke9", 3, large, sizeof(large), NULL) == 0);
	REQUIRE(lsm_snapshot_create(db, "damaged", NULL) == 0);
	REQUIRE(lsm_flush(db) == 0);
	REQUIRE(memory_storage_flip(storage,
				    file_name_of(FILE_TABLE, db_env(db)->next_file - 1).text,
				    FILE_HEADER_SIZE + 20, 1) == 0);
}

static void age_store(struct lsm *db, struct lsm_storage *storage)
{
	uint8_t filler[2000];

	/* Once deleted, it leaves the segment dead enough to be packed. */
	random_fill(&(struct random){ 1 }, filler, sizeof(filler));
	REQUIRE(lsm_put(db, 1, "filler", 6, filler, sizeof(filler), NULL) == 0);
	REQUIRE(lsm_delete(db, 1, "filler", 6, NULL) == 0);
	REQUIRE(lsm_snapshot_create(db, "kept", NULL) == 0);
	REQUIRE(lsm_snapshot_create(db, "dropped", NULL) == 0);
	REQUIRE(lsm_snapshot_delete(db, "dropped") == 0);
	add_damaged_table(db, storage);
	REQUIRE(write_round(db, 1) == 0);
	REQUIRE(lsm_compact(db) == 0);
	REQUIRE(lsm_accept_losses(db) == 0);
	REQUIRE(current_version(db)->losses.count == 1);
	REQUIRE(write_round(db, 2) == 0);
	REQUIRE(lsm_flush(db) == 0);
	REQUIRE(write_round(db, 3) == 0);
}

struct lsm_storage *store_make(enum store_age age, enum lsm_codec codec)
{
	CLEANUP(storage_freep) struct lsm_storage *storage = storage_new();
	uint64_t seed = 1;
	CLEANUP(lsm_closep) struct lsm *db = NULL;
	struct lsm_options options = options_of(storage, &seed);
	struct lsm_storage *image;

	options.create = true;
	options.codec = codec;
	REQUIRE(lsm_open(NULL, &options, &db, NULL) == 0);
	if (age >= STORE_UNFLUSHED)
		REQUIRE(write_round(db, 0) == 0);
	if (age >= STORE_AGED)
		age_store(db, storage);
	REQUIRE(memory_storage_crash(storage, CRASH_PROCESS, 0, &image) == 0);
	return image;
}

static bool read_key(struct lsm *db, const struct lsm_snapshot *snapshot, unsigned tree,
		     struct lsm_iter *iter)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	unsigned flaws = 0;
	struct lsm_inspector inspector = touching_inspector(&flaws);
	struct slice key;

	key.data = lsm_iter_key(iter, &key.size);
	flaws += lsm_iter_value(iter)->size <= READ_MAX && lsm_iter_load(iter) < 0;
	flaws += lsm_find(db, snapshot, tree, key.data, key.size, &value) <= 0;
	if (!snapshot)
		flaws += lsm_inspect_key(db, tree, key.data, key.size, &inspector) != 0;
	return flaws == 0;
}

static bool read_tree(struct lsm *db, const struct lsm_snapshot *snapshot, unsigned tree)
{
	CLEANUP(lsm_iter_freep) struct lsm_iter *iter = NULL;
	bool intact = true;
	int r = lsm_iter_new(db, tree, &(struct lsm_iter_options){ .snapshot = snapshot }, &iter);

	if (r < 0)
		return false;

	for (r = lsm_iter_first(iter); r > 0 || r == -EUCLEAN; r = lsm_iter_next(iter))
		intact &= r > 0 && read_key(db, snapshot, tree, iter);
	intact &= r == 0;
	for (r = lsm_iter_last(iter); r > 0 || r == -EUCLEAN; r = lsm_iter_prev(iter))
		intact &= r > 0;
	return intact && r == 0 && lsm_iter_seek(iter, "ke3", 3) >= 0 &&
	       lsm_iter_seek_before(iter, "ke5", 3) >= 0;
}

/* It gives errors even where the store is as it was made. */
static void read_over_loss(struct lsm *db)
{
	struct lsm_snapshot *snapshot;

	if (lsm_snapshot_open(db, "damaged", &snapshot, NULL) <= 0)
		return;
	for (unsigned tree = 0; tree < lsm_tree_count(db); tree++)
		read_tree(db, snapshot, tree);
	lsm_snapshot_release(snapshot);
}

static bool read_store(struct lsm *db)
{
	struct lsm_snapshot *snapshot = NULL;
	unsigned flaws = lsm_snapshot_open(db, "kept", &snapshot, NULL) < 0;
	struct lsm_inspector inspector = touching_inspector(&flaws);

	for (unsigned tree = 0; tree < lsm_tree_count(db); tree++) {
		flaws += !read_tree(db, NULL, tree);
		flaws += snapshot && !read_tree(db, snapshot, tree);
	}
	if (snapshot)
		lsm_snapshot_release(snapshot);
	read_over_loss(db);
	return lsm_inspect_store(db, &inspector) == 0 && flaws == 0;
}

static bool open_and_read(struct lsm_options options, bool salvage)
{
	CLEANUP(lsm_closep) struct lsm *db = NULL;
	uint64_t changes = memory_storage_calls(options.storage, CALLS_CHANGING);
	bool intact;

	options.read_only = true;
	options.salvage = salvage;
	intact = lsm_open(NULL, &options, &db, NULL) == 0 && read_store(db);
	REQUIRE(memory_storage_calls(options.storage, CALLS_CHANGING) == changes);
	return intact;
}

static bool open_and_write(const struct lsm_options *options)
{
	CLEANUP(lsm_closep) struct lsm *db = NULL;
	bool written;

	if (lsm_open(NULL, options, &db, NULL) < 0)
		return false;

	written = write_round(db, 4) == 0;
	return lsm_compact(db) == 0 && written;
}

/* The targets leave out the manifest's copy, which is one error. */
static bool verifies_without_key(struct lsm_options options)
{
	uint64_t changes = memory_storage_calls(options.storage, CALLS_CHANGING);
	struct lsm_verify_result result = { 0 };
	int r;

	options.key = NULL;
	r = lsm_verify(NULL, &options, NULL, &result, NULL);
	open_and_read(options, true);
	REQUIRE(memory_storage_calls(options.storage, CALLS_CHANGING) == changes);
	return r == 0 && result.locked && result.errors <= 1;
}

bool store_exercise(struct lsm_storage *storage)
{
	uint64_t seed = 1000;
	struct lsm_options options = options_of(storage, &seed);
	bool checksums_hold = options.key && verifies_without_key(options);
	bool intact = open_and_read(options, false);

	if (!intact)
		open_and_read(options, true);
	intact &= open_and_write(&options);
	return protection_get() == REAL_CIPHER ? checksums_hold : intact;
}
