/* Many snapshots: a check finds in each what it found when that was the present, and reads little.
 */
#include "fs_snapshot.h"
#include "scene.h"

#define VALUE_SIZE_MAX PIECE

struct pair {
	struct fs_key key;
	uint8_t value[VALUE_SIZE_MAX];
	size_t size;
};

static void pick_pair(struct scene *s, struct random *random, struct pair *ret)
{
	unsigned tree = random_one_in(random, 4) ? TREE_DATA : TREE_META;
	struct lsm_iter *iter;
	uint64_t count = 0;

	assert_ok(lsm_iter_new(s->db, tree, NULL, &iter));
	for (int r = lsm_iter_first(iter); r > 0; r = lsm_iter_next(iter)) {
		size_t size;
		const void *key = lsm_iter_key(iter, &size);

		if (!random_one_in(random, ++count))
			continue;

		ret->key = (struct fs_key){ .tree = (uint8_t)tree, .size = (uint8_t)size };
		memcpy(ret->key.bytes, key, size);
		ret->size = lsm_iter_value(iter)->size;
		assert_ok(lsm_value_read(lsm_iter_value(iter), 0, ret->size, ret->value));
	}
	lsm_iter_free(iter);
}

static bool has_key(struct scene *s, struct fs_key key)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };

	return lsm_find(s->db, NULL, key.tree, key.bytes, key.size, &value) > 0;
}

static void nudge(struct random *random, uint8_t *bytes, size_t size)
{
	bytes[random_below(random, size)] ^=
		1 << random_below(random, random_one_in(random, 2) ? 2 : 8);
}

static size_t count_lines_with(const struct scene *s, const char *text)
{
	const char *at = (const char *)s->findings.data, *end = at + s->findings.size;
	size_t count = 0;

	for (; at && (at = memmem(at, end - at, text, strlen(text))); at++)
		count++;
	return count;
}

static size_t count_findings(const struct scene *s)
{
	return count_lines_with(s, "\nproblem") + count_lines_with(s, "\nnote");
}

/* Takes a snapshot, and returns how many findings it and the present each have. */
static size_t expect_same_findings(struct scene *s)
{
	size_t in_snapshot;

	assert_ok(lsm_snapshot_create(s->db, "flawed", NULL));
	scene_check(s, FS_REPAIR_NONE);
	in_snapshot = count_lines_with(s, "@flawed");
	assert_int_equal(count_lines_with(s, " @"), in_snapshot);
	assert_int_equal(count_findings(s) - count_lines_with(s, "note orphans"), 2 * in_snapshot);
	scene_tamper(s);
	return in_snapshot;
}

/* The flaw lies between sound snapshots, and the present is sound again. */
static void expect_findings_stay(struct scene *s, size_t count)
{
	assert_ok(lsm_snapshot_create(s->db, "after", NULL));
	scene_check(s, FS_REPAIR_NONE);
	assert_int_equal(count_lines_with(s, "@flawed"), count);
	assert_int_equal(count_findings(s), count);

	scene_tamper(s);
	assert_ok(lsm_snapshot_delete(s->db, "flawed"));
	assert_ok(lsm_snapshot_delete(s->db, "after"));
}

static size_t try_a_flaw(struct scene *s, struct random *random)
{
	struct pair pair = { 0 }, changed;
	uint64_t kind = random_below(random, 6);
	size_t count;

	pick_pair(s, random, &pair);
	changed = pair;
	if (kind < 2)
		nudge(random, changed.key.bytes + 7, changed.key.size - 7);
	else if (kind == 2 || pair.size == 0)
		changed.size = random_below(random, pair.size + 2) % VALUE_SIZE_MAX;
	else
		nudge(random, changed.value, changed.size);

	/* The first would be hard to undo, and the second makes a later release's store. */
	if ((kind < 2 && has_key(s, changed.key)) ||
	    (pair.key.tree == TREE_META && changed.key.bytes[8] == KEY_SUPERBLOCK && kind > 2 &&
	     memcmp(pair.value, changed.value, 12) != 0))
		return 0;

	if (kind != 0)
		delete_key(s, pair.key);
	if (kind != 5)
		put_key(s, changed.key, changed.value, changed.size);
	count = expect_same_findings(s);

	delete_key(s, changed.key);
	put_key(s, pair.key, pair.value, pair.size);
	expect_findings_stay(s, count);
	return count;
}

/* Each check replays the manifest, so a store is used for only this many. */
#define FLAWS_A_STORE 20

static void finds_in_a_snapshot_what_it_finds_in_the_present(void **state)
{
	uint64_t stores = test_setting("LSMFS_TEST_FULL_SIZE", 0) ? 1000 : 30, flawed = 0;
	struct random random = { 1 };

	for (uint64_t store = 0; store < stores; store++) {
		struct scene *s;

		scene_setup(state);
		s = *state;
		scene_tamper(s);
		assert_ok(lsm_snapshot_create(s->db, "before", NULL));
		for (unsigned round = 0; round < FLAWS_A_STORE; round++) {
			flawed += try_a_flaw(s, &random) > 0;
			assert_ok(lsm_compact(s->db));
		}
		scene_teardown(state);
	}
	assert_true(flawed > stores * FLAWS_A_STORE / 2);
}

/* Moves /dir, with every count kept true. */
static void move_dir(struct scene *s, uint64_t from, uint64_t to)
{
	struct inode old = get_inode(s, from), new = get_inode(s, to), dir = get_inode(s, s->dir);

	delete_key(s, bucket_key(s, from, "dir"));
	delete_key(s, link_key(s, s->dir, from, "dir"));
	put_entry(s, to, hash_of(s, "dir"),
		  (struct dir_entry){ s->dir, S_IFDIR, slice_of_string("dir") });
	put_key(s, link_key(s, s->dir, to, "dir"), "", 0);
	old.links--;
	old.entries--;
	new.links++;
	new.entries++;
	dir.parent = to;
	put_inode(s, from, &old);
	put_inode(s, to, &new);
	put_inode(s, s->dir, &dir);
}

static void finds_a_cycle_that_no_count_betrays(void **state)
{
	struct scene *s = *state;

	/* First in the oldest snapshot, and then in one that follows another. */
	for (int round = 0; round < 2; round++) {
		move_dir(s, FS_ROOT_INO, s->sub);
		assert_int_equal(expect_same_findings(s), 1);
		assert_finding(s, "problem cycle @flawed");
		move_dir(s, s->sub, FS_ROOT_INO);
		expect_findings_stay(s, 1);
		assert_ok(lsm_snapshot_create(s->db, numbered(round).text, NULL));
	}
}

#define SNAPSHOTS 200

static void churn(struct scene *s, struct random *random, unsigned round)
{
	struct fs *fs = s->f.fs;
	uint64_t offset = random_below(random, 60000);

	make(fs, s->sub, numbered(round).text, round % 3 == 0 ? S_IFDIR : S_IFREG);
	if (round % 3 == 2)
		assert_ok(fs_unlink(fs, s->sub, numbered(round - 1).text));
	assert_ok(fs_setxattr(fs, &root, s->file, "user.tag", &round, sizeof(round), 0));
	assert_ok(resize(fs, s->file, offset));
	for (unsigned i = 0; i < 40; i++)
		write_pattern(fs, s->file, offset + UINT64_C(1100) * i, 1100);
	write_pattern(fs, s->sparse, random_below(random, 3 * PIECE), PIECE);
}

static void add_snapshots(struct scene *s)
{
	struct random random = { 0 };

	for (unsigned round = 0; round < SNAPSHOTS; round++) {
		churn(s, &random, round);
		assert_ok(fs_snapshot_create(s->f.fs, numbered(round).text, NULL));
	}
	assert_ok(lsm_compact(fs_store(s->f.fs)));
}

static void count_walk(void *context, const char *phase, uint64_t done, uint64_t total)
{
	*(unsigned *)context += done == 0;
}

static void sound_snapshots_are_not_walked_one_by_one(void **state)
{
	struct scene *s = *state;
	struct fs_check_options options = scene_options(s, FS_REPAIR_NONE);
	unsigned walks = 0;

	add_snapshots(s);
	options.on_finding = NULL;
	options.on_progress = count_walk;
	options.context = &walks;
	scene_check_with(s, &options);
	assert_int_equal(s->result.snapshots, SNAPSHOTS);
	assert_int_equal(s->result.problems, 0);
	assert_in_range(walks, 1, 8);
}

static int keep_holding(void *context, const struct lsm_snapshot_info *info, uint64_t held_bytes)
{
	((uint64_t *)context)[info->id] = held_bytes;
	return 0;
}

static void a_list_measures_all_snapshots_in_one_pass(void **state)
{
	struct scene *s = *state;
	uint64_t listed[SNAPSHOTS + 1] = { 0 }, total = 0, held;
	struct lsm_stats before, after;

	add_snapshots(s);
	churn(s, &(struct random){ 1 }, SNAPSHOTS);
	lsm_stats(fs_store(s->f.fs), &before);
	assert_ok(fs_snapshot_list(s->f.fs, true, keep_holding, listed));
	lsm_stats(fs_store(s->f.fs), &after);
	assert_in_range(after.cache_hits + after.cache_misses - before.cache_hits -
				before.cache_misses,
			0, SNAPSHOTS);

	for (uint64_t id = 1; id <= SNAPSHOTS; id++, total += held) {
		assert_ok(fs_snapshot_space(s->f.fs, id, &held));
		assert_int_equal(listed[id], held);
	}
	assert_true(total > SNAPSHOTS * PIECE);
}

/* The repair files the live names under a new secret, and cannot change the snapshot. */
static void names_are_found_in_a_snapshot_that_lacks_the_superblock(void **state)
{
	struct scene *s = *state;
	struct lsm_snapshot_info info;
	uint64_t dir;

	delete_key(s, key_of_kind(0, KEY_SUPERBLOCK));
	assert_ok(lsm_snapshot_create(s->db, "without", &info));
	scene_check(s, FS_REPAIR_ALL);
	assert_finding(s, "repair superblock");

	fixture_open(&s->f);
	dir = find(s->f.fs, fs_snapshot_ino(info.id, FS_ROOT_INO), "dir");
	assert_int_equal(dir, fs_snapshot_ino(info.id, s->dir));
	assert_int_equal(find(s->f.fs, dir, "file"), fs_snapshot_ino(info.id, s->file));
	assert_int_equal(find(s->f.fs, dir, "absent"), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(finds_in_a_snapshot_what_it_finds_in_the_present),
		SCENE_TEST(finds_a_cycle_that_no_count_betrays),
		SCENE_TEST(sound_snapshots_are_not_walked_one_by_one),
		SCENE_TEST(a_list_measures_all_snapshots_in_one_pass),
		SCENE_TEST(names_are_found_in_a_snapshot_that_lacks_the_superblock),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
