#include "snapshot_fixture.h"

#include "fs_check.h"
#include "lsm_config.h"
#include "names/freeing.h"
#include "snapshot/branch.h"

#include <semaphore.h>

static int branch_to(struct fs *fs, uint64_t source, uint64_t parent, const char *name)
{
	return fs_branch_create(
		fs, &(struct fs_clone){ .source = source, .parent = parent, .name = name });
}

static uint64_t make_branch(struct fs *fs, uint64_t source, const char *name)
{
	assert_ok(branch_to(fs, source, FS_ROOT_INO, name));
	return find(fs, FS_ROOT_INO, name);
}

static int delete_branch(struct fs *fs, const char *name)
{
	return fs_branch_delete(fs, &(struct fs_branch_deletion){ find(fs, FS_ROOT_INO, name),
								  FS_ROOT_INO, .name = name });
}

/* Makes /top/sub/f, /top/again as a second name of that, and /top/l. */
static uint64_t make_tree(struct fs *fs)
{
	uint64_t top = make(fs, FS_ROOT_INO, "top", S_IFDIR | 0750);
	uint64_t file = make_text(fs, make(fs, top, "sub", S_IFDIR | 0700), "f", "text");
	struct fs_attr attr;

	assert_ok(fs_link(fs, file, top, "again", NULL));
	fs_forget(fs, file, 1);
	assert_ok(fs_setxattr(fs, &root, file, "user.a", "1", 1, 0));
	assert_ok(fs_symlink(fs, &root, top, "l", "sub/f", &attr));
	fs_forget(fs, attr.stat.st_ino, 1);
	return top;
}

static uint64_t base_of(struct fs *fs, uint64_t branch)
{
	struct branch_record record;

	assert_int_equal(branch_find(&fs->live, branch, &record), 1);
	return record.base;
}

static int list_branch(void *text, const struct fs_branch_info *info)
{
	buffer_printf(text, "%s<%s ", info->path, info->source_path ?: "gone");
	return 0;
}

static void assert_branches(struct fs *fs, const char *expected)
{
	CLEANUP(buffer_release) struct buffer text = { 0 };

	assert_ok(fs_branch_list(fs, list_branch, &text));
	assert_string_equal(text.size > 0 ? (const char *)text.data : "", expected);
}

static void note_finding(void *codes, const struct fs_finding *finding)
{
	if (finding->level == FS_FINDING_PROBLEM)
		buffer_printf(codes, "%s%s ", finding->snapshot ? "@" : "", finding->code);
}

/* The codes of the problems, with "@" before those of snapshots. It reopens the file system. */
static void assert_check(struct fixture *f, enum fs_repair repair, const char *expected)
{
	CLEANUP(buffer_release) struct buffer codes = { 0 };
	struct fs_check_options options = { .repair = repair,
					    .on_finding = note_finding,
					    .context = &codes };
	struct fs_check_result result;

	fixture_close(f);
	options.store = f->options.lsm;
	assert_ok(fs_check("store", &options, &result, NULL));
	assert_string_equal(codes.size > 0 ? (const char *)codes.data : "", expected);
	fixture_open(f);
}

static void assert_clean(struct fixture *f)
{
	assert_check(f, FS_REPAIR_NONE, "");
}

static void move(struct fs *fs, uint64_t from, const char *name, uint64_t to, const char *new_name)
{
	assert_ok(fs_rename(fs, &root, from, name, to, new_name, 0));
}

static void follows_its_source_and_itself_wherever_they_go(void **state)
{
	struct fs *fs = fs_of(state);
	uint64_t top = make_tree(fs), branch = make_branch(fs, top, "b");

	put_text(fs, find(fs, top, "again"), 0, "other");
	assert_text(fs, find(fs, find(fs, branch, "sub"), "f"), "text");
	assert_int_equal(stat_of(fs, find(fs, branch, "again")).st_nlink, 2);
	make_branch(fs, branch, "c");
	assert_branches(fs, "/b</top /c</b ");

	move(fs, FS_ROOT_INO, "b", top, "inner");
	move(fs, FS_ROOT_INO, "top", FS_ROOT_INO, "moved");
	make_branch(fs, top, "d");
	assert_branches(fs, "/moved/inner</moved /c</moved/inner /d</moved ");

	move(fs, top, "inner", FS_ROOT_INO, "b");
	move(fs, FS_ROOT_INO, "moved", branch, "source");
	assert_ok(delete_branch(fs, "b"));
	assert_branches(fs, "/c<gone /d<gone ");
	assert_clean(*state);
}

static void a_snapshots_directory_has_the_present_one_for_its_source(void **state)
{
	struct fs *fs = fs_of(state);
	uint64_t top = make_tree(fs), frozen = snap(fs, "s");

	put_text(fs, find(fs, top, "again"), 0, "other");
	assert_text(fs, find(fs, make_branch(fs, find(fs, frozen, "top"), "b"), "again"), "text");
	make_branch(fs, frozen, "whole");
	assert_ok(fs_snapshot_delete(fs, "s"));
	assert_branches(fs, "/b</top /whole</ ");
	assert_clean(*state);
}

static uint32_t stored_version(struct fs *fs)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	struct superblock superblock;

	assert_int_equal(fs_view_get(&fs->live, key_of_kind(0, KEY_SUPERBLOCK), &value), 1);
	assert_ok(superblock_decode(slice_of_value(&value), &superblock));
	return superblock.version;
}

static void bad_input_writes_nothing(void **state)
{
	struct fs *fs = fs_of(state);
	uint64_t top = make_tree(fs), frozen = snap(fs, "s"), sequence = lsm_sequence(fs_store(fs));

	assert_int_equal(branch_to(fs, top, top, "b"), -EINVAL);
	assert_int_equal(branch_to(fs, top, find(fs, top, "sub"), "b"), -EINVAL);
	assert_int_equal(branch_to(fs, FS_ROOT_INO, top, "b"), -EINVAL);
	assert_int_equal(branch_to(fs, FS_SNAPSHOTS_INO, FS_ROOT_INO, "b"), -EINVAL);
	assert_int_equal(branch_to(fs, find(fs, top, "again"), FS_ROOT_INO, "b"), -ENOTDIR);
	assert_int_equal(branch_to(fs, top, FS_ROOT_INO, "top"), -EEXIST);
	assert_int_equal(branch_to(fs, top, frozen, "b"), -EROFS);
	assert_int_equal(branch_to(fs, 9999, FS_ROOT_INO, "b"), -ESTALE);
	assert_int_equal(delete_branch(fs, "top"), -EMEDIUMTYPE);
	assert_int_equal(delete_branch(fs, "none"), -ENOENT);
	assert_int_equal(lsm_feature_require(fs_store(fs), "other"), -EINVAL);
	assert_int_equal(lsm_sequence(fs_store(fs)), sequence);
	assert_int_equal(stored_version(fs), 1);

	assert_ok(fs_set_flags(fs, make_branch(fs, top, "b"), FS_FLAG_IMMUTABLE));
	assert_int_equal(delete_branch(fs, "b"), -EPERM);
	assert_int_equal(stored_version(fs), 2);
}

static int count_change(void *count, const struct fs_change *change)
{
	assert_memory_equal(change->path, "/b", 2);
	++*(unsigned *)count;
	return 0;
}

static void no_request_reaches_the_base(void **state)
{
	struct fs *fs = fs_of(state);
	uint64_t top = make_tree(fs), base, frozen;
	unsigned changes = 0;
	struct fs_attr attr;
	char byte;

	snap(fs, "before");
	base = base_of(fs, make_branch(fs, top, "b"));
	frozen = snap(fs, "after") - FS_ROOT_INO;
	assert_ok(fs_diff(fs, "before", NULL, count_change, &changes));
	assert_int_equal(changes, 5);

	for (uint64_t ino = base; ino < base + 4; ino++) {
		assert_int_equal(fs_getattr(fs, ino, &attr), -ESTALE);
		assert_int_equal(fs_lookup(fs, ino, ".", &attr), -ESTALE);
		assert_int_equal(fs_lookup(fs, frozen + ino, ".", &attr), -ESTALE);
		assert_int_equal(fs_read(fs, ino, 0, 1, &byte), -ESTALE);
		assert_int_equal(fs_write(fs, &root, ino, 0, 1, "x"), -ESTALE);
		assert_int_equal(fs_link(fs, ino, FS_ROOT_INO, "x", NULL), -ESTALE);
		assert_int_equal(branch_to(fs, ino, FS_ROOT_INO, "x"), -ESTALE);
	}
}

static void no_way_of_removing_it_leaks_the_base(void **state)
{
	struct fs *fs = fs_of(state);
	uint64_t top = make_tree(fs), keys = count_keys(fs, TREE_META), branch;

	for (int way = 0; way < 2; way++) {
		branch = make_branch(fs, top, "b");
		assert_ok(fs_unlink(fs, find(fs, branch, "sub"), "f"));
		assert_ok(fs_rmdir(fs, branch, "sub"));
		assert_ok(fs_unlink(fs, branch, "again"));
		assert_ok(fs_unlink(fs, branch, "l"));
		if (way == 1) {
			make(fs, FS_ROOT_INO, "other", S_IFDIR);
			move(fs, FS_ROOT_INO, "other", FS_ROOT_INO, "b");
		}
		assert_ok(fs_rmdir(fs, FS_ROOT_INO, "b"));
		assert_int_equal(count_keys(fs, TREE_META), keys);
	}

	assert_ok(branch_to(fs, top, find(fs, make_branch(fs, top, "b"), "sub"), "nested"));
	assert_ok(delete_branch(fs, "b"));
	assert_int_equal(count_keys(fs, TREE_META), keys);
	assert_int_equal(count_keys(fs, TREE_DATA), 1);
}

static void keeps_only_its_own_data_alive(void **state)
{
	struct fs *fs = fs_of(state);
	uint64_t top = make(fs, FS_ROOT_INO, "top", S_IFDIR), branch, used;

	make_noise(fs, top, "in", 1, 4 * MIB);
	make_noise(fs, FS_ROOT_INO, "out", 2, 8 * MIB);
	branch = make_branch(fs, top, "b");
	assert_ok(fs_unlink(fs, top, "in"));
	assert_ok(fs_unlink(fs, FS_ROOT_INO, "out"));
	used = used_bytes(fs);
	assert_in_range(used, 4 * MIB, 5 * MIB);
	assert_noise(fs, find(fs, branch, "in"), 1, 4 * MIB);
	assert_ok(delete_branch(fs, "b"));
	assert_true(used_bytes(fs) < MIB);
}

static void new_files_never_fall_within_a_table_of_bases(void **state)
{
	struct fs *fs = fs_of(state);
	struct lsm_stats stats;

	make_branch(fs, make_tree(fs), "b");
	assert_ok(lsm_flush(fs_store(fs)));
	lsm_stats(fs_store(fs), &stats);
	assert_int_equal(stats.levels[0].tables, 4);
	assert_ok(lsm_compact(fs_store(fs)));
	lsm_stats(fs_store(fs), &stats);
	assert_int_equal(stats.levels[LSM_LEVELS - 1].tables, 4);
}

static void small_files_are_stored_once_for_a_branch_and_its_base(void **state)
{
	const uint64_t files = 1000, size = 2000;
	struct fs *fs = fs_of(state);
	uint64_t top = make(fs, FS_ROOT_INO, "top", S_IFDIR), branch, used;

	for (uint64_t i = 0; i < files; i++)
		make_noise(fs, top, numbered(i).text, i, size);
	used = used_bytes(fs);
	branch = make_branch(fs, top, "b");
	assert_in_range(used_bytes(fs) - used, files * size, files * size * 5 / 4);

	used = used_bytes(fs);
	make_branch(fs, branch, "c");
	assert_true(used_bytes(fs) - used < files * size / 4);
	assert_ok(delete_branch(fs, "b"));
	assert_true(used_bytes(fs) < used + files * size / 4);
	for (uint64_t i = 0; i < files; i++)
		assert_noise(fs, find(fs, find(fs, FS_ROOT_INO, "c"), numbered(i).text), i, size);
	assert_clean(*state);
}

static void reopen_with_threads(struct fixture *f)
{
	fixture_close(f);
	f->options.lsm.manual = false;
	fixture_open(f);
}

static uint64_t hold(struct fs *fs, uint64_t parent, const char *name)
{
	struct fs_attr attr;

	assert_ok(fs_lookup(fs, parent, name, &attr));
	return attr.stat.st_ino;
}

static void note_unlinked(void *semaphore, uint64_t parent, const char *name, uint64_t ino,
			  bool is_directory)
{
	sem_post(semaphore);
}

static void what_is_in_use_behaves_as_unlinked_before_and_after_the_freeing(void **state)
{
	struct fs *fs;
	uint64_t top, branch, sub, file;
	struct fs_attr attr;
	sem_t unlinked;

	reopen_with_threads(*state);
	fs = fs_of(state);
	top = make_tree(fs);
	branch = make_branch(fs, top, "b");
	sub = hold(fs, branch, "sub");
	file = hold(fs, sub, "f");
	make(fs, sub, "deep", S_IFDIR);
	assert_ok(delete_branch(fs, "b"));
	assert_int_equal(sem_init(&unlinked, 0, 0), 0);

	for (int is_freed = 0; is_freed < 2; is_freed++) {
		assert_int_equal(fs_lookup(fs, sub, "f", &attr), -ENOENT);
		assert_int_equal(fs_mkdir(fs, &root, sub, "new", 0755, &attr), -ENOENT);
		assert_int_equal(fs_rename(fs, &root, sub, "deep", top, "out", 0), -ENOENT);
		assert_int_equal(fs_rename(fs, &root, top, "sub", sub, "in", 0), -ENOENT);
		put_text(fs, file, 0, "next");
		assert_text(fs, file, "next");
		assert_branches(fs, "");

		fs_freeing_start(fs, note_unlinked, &unlinked);
		for (int names = is_freed ? 0 : 3; names > 0; names--)
			assert_int_equal(sem_wait(&unlinked), 0);
	}
	assert_int_equal(stat_of(fs, file).st_nlink, 0);
	assert_int_equal(stat_of(fs, sub).st_nlink, 0);
	assert_clean(*state);
}

#define RESCUED_DIRECTORIES 40
#define RESCUED_FILES 10

struct rescue {
	struct fs *fs;
	uint64_t from, to;
	sem_t has_begun;
	uint64_t count;
};

static void *move_directories_out(void *argument)
{
	struct rescue *rescue = argument;

	sem_post(&rescue->has_begun);
	while (fs_rename(rescue->fs, &root, rescue->from, numbered(rescue->count).text, rescue->to,
			 numbered(rescue->count).text, 0) == 0)
		rescue->count++;
	return NULL;
}

static void what_is_moved_out_during_the_deletion_stays_whole(void **state)
{
	struct fs *fs = fs_of(state);
	uint64_t top = make(fs, FS_ROOT_INO, "top", S_IFDIR), sub = make(fs, top, "sub", S_IFDIR);

	for (unsigned i = 0; i < RESCUED_DIRECTORIES; i++) {
		uint64_t directory = make(fs, sub, numbered(i).text, S_IFDIR);

		for (unsigned j = 0; j < RESCUED_FILES; j++)
			make(fs, directory, numbered(j).text, S_IFREG);
	}
	reopen_with_threads(*state);
	fs = fs_of(state);
	fs_freeing_start(fs, NULL, NULL);

	for (unsigned round = 0; round < 20; round++) {
		struct rescue rescue = { fs, find(fs, make_branch(fs, top, "b"), "sub"),
					 .to = make(fs, FS_ROOT_INO, numbered(round).text,
						    S_IFDIR) };
		pthread_t thread;

		assert_int_equal(sem_init(&rescue.has_begun, 0, 0), 0);
		assert_int_equal(pthread_create(&thread, NULL, move_directories_out, &rescue), 0);
		assert_int_equal(sem_wait(&rescue.has_begun), 0);
		assert_ok(delete_branch(fs, "b"));
		assert_int_equal(pthread_join(thread, NULL), 0);

		freeing_help(fs);
		assert_int_equal(stat_of(fs, rescue.to).st_size, rescue.count);
		for (uint64_t i = 0; i < rescue.count; i++)
			assert_int_equal(stat_of(fs, find(fs, rescue.to, numbered(i).text)).st_size,
					 RESCUED_FILES);
	}
	assert_clean(*state);
}

static void neither_an_open_nor_a_close_waits_for_the_freeing(void **state)
{
	struct fixture *f = *state;
	uint64_t top = make_tree(f->fs), keys = count_keys(f->fs, TREE_META), waiting;

	reopen_with_threads(f);
	make_branch(f->fs, top, "b");
	assert_ok(delete_branch(f->fs, "b"));
	waiting = count_keys(f->fs, TREE_META);
	assert_true(waiting > 2 * (keys - EMPTY_META_KEYS));

	assert_ok(fs_sync(f->fs));
	fixture_crash(f, CRASH_DROP_ALL);
	assert_clean(f);
	assert_int_equal(count_keys(f->fs, TREE_META), waiting);

	f->options.lsm.manual = true;
	assert_clean(f);
	assert_int_equal(count_keys(f->fs, TREE_META), keys);
}

static void a_full_store_refuses_a_branch_and_takes_its_deletion(void **state)
{
	CLEANUP(freep) uint8_t *bytes = noise(1, 64 * KIB);
	struct fixture *f = *state;
	uint64_t top = make(f->fs, FS_ROOT_INO, "top", S_IFDIR), file, keys, size = 0;
	ssize_t r;

	for (unsigned i = 0; i < 500; i++)
		make_noise(f->fs, top, numbered(i).text, i, 2000);
	f->options.lsm.capacity = 16 * MIB;
	reopen_with_threads(f);
	file = make(f->fs, make_branch(f->fs, top, "b"), "large", S_IFREG);
	while ((r = fs_write(f->fs, &root, file, size, 64 * KIB, bytes)) > 0)
		size += (uint64_t)r;
	assert_int_equal(r, -ENOSPC);

	keys = count_keys(f->fs, TREE_META);
	assert_int_equal(branch_to(f->fs, top, FS_ROOT_INO, "c"), -ENOSPC);
	assert_int_equal(count_keys(f->fs, TREE_META), keys);

	/* No thread frees it here, so the writes have to. */
	assert_ok(delete_branch(f->fs, "b"));
	file = make(f->fs, FS_ROOT_INO, "next", S_IFREG);
	for (uint64_t at = 0; at < size; at += 64 * KIB)
		assert_int_equal(fs_write(f->fs, &root, file, at, 64 * KIB, bytes), 64 * KIB);
	assert_clean(f);
}

static void a_branch_gets_the_room_of_one_that_waits_to_be_freed(void **state)
{
	CLEANUP(freep) uint8_t *bytes = noise(1, 64 * KIB);
	struct fixture *f = *state;
	uint64_t top = make(f->fs, FS_ROOT_INO, "top", S_IFDIR), file, size = 0;

	for (unsigned i = 0; i < 500; i++)
		make_noise(f->fs, top, numbered(i).text, i, 2000);
	f->options.lsm.capacity = 16 * MIB;
	reopen_with_threads(f);
	file = make(f->fs, make_branch(f->fs, top, "b"), "large", S_IFREG);
	while (fs_write(f->fs, &root, file, size, 64 * KIB, bytes) > 0)
		size += 64 * KIB;

	assert_ok(delete_branch(f->fs, "b"));
	assert_ok(branch_to(f->fs, top, FS_ROOT_INO, "c"));
	assert_clean(f);
}

static void erase(struct fs *fs, struct fs_key key)
{
	assert_ok(lsm_delete(fs_store(fs), key.tree, key.bytes, key.size, NULL));
}

/* The damage is found in a snapshot too, and its repair enters nothing in lost+found. */
static void assert_repaired(struct fixture *f, const char *problems, const char *in_snapshot,
			    const char *branches)
{
	char both[200];

	snap(f->fs, "s");
	snprintf(both, sizeof(both), "%s%s", problems, in_snapshot);
	assert_check(f, FS_REPAIR_NONE, both);
	assert_ok(fs_snapshot_delete(f->fs, "s"));
	assert_check(f, FS_REPAIR_ALL, problems);
	assert_clean(f);
	assert_int_equal(find(f->fs, FS_ROOT_INO, "lost+found"), 0);
	assert_text(f->fs, find(f->fs, find(f->fs, FS_ROOT_INO, "b"), "again"), "text");
	assert_branches(f->fs, branches);
}

static void a_lost_record_leaves_a_plain_directory(void **state)
{
	struct fs *fs = fs_of(state);

	erase(fs, key_of_branch(make_branch(fs, make_tree(fs), "b")));
	assert_repaired(*state, "branch-record base-stray ", "@branch-record @base-stray ", "");
	assert_int_equal(count_keys(fs_of(state), TREE_DATA), 2);
}

static void a_lost_base_is_replaced_by_an_empty_one(void **state)
{
	struct fs *fs = fs_of(state);
	uint64_t base = base_of(fs, make_branch(fs, make_tree(fs), "b"));
	struct fs_key start = key_of_kind(base, KEY_INODE), end = key_of_kind(base + 9, KEY_INODE);
	struct lsm_batch *batch;

	assert_ok(lsm_batch_new(fs_store(fs), &batch));
	for (unsigned tree = TREE_META; tree <= TREE_DATA; tree++)
		lsm_batch_delete_range(batch, tree, start.bytes, KEY_PREFIX_SIZE, end.bytes,
				       end.size);
	assert_ok(lsm_write(fs_store(fs), batch, NULL));
	lsm_batch_free(batch);
	assert_repaired(*state, "base-missing counters ", "@base-missing @counters ", "/b</top ");
}

static void a_base_keeps_its_files_when_its_own_inode_is_lost(void **state)
{
	struct fs *fs = fs_of(state);
	uint64_t branch = make_branch(fs, make_tree(fs), "b"), base = base_of(fs, branch);

	erase(fs, key_of_kind(base, KEY_INODE));
	assert_repaired(*state, "inode-missing base-missing ", "@inode-missing @base-missing ",
			"/b</top ");
	assert_int_equal(base_of(fs_of(state), branch), base);
	assert_int_equal(count_keys(fs_of(state), TREE_DATA), 3);
}

/* Returns whether the bases have so many keys in the meta tree. */
static bool erase_hidden_key(struct fs *fs, unsigned position)
{
	CLEANUP(lsm_iter_freep) struct lsm_iter *iter = NULL;
	struct fs_key first = key_of_kind(INO_HIDDEN, KEY_INODE);
	const void *key;
	size_t size;
	int r;

	assert_ok(lsm_iter_new(fs_store(fs), TREE_META, NULL, &iter));
	for (r = lsm_iter_seek(iter, first.bytes, first.size); r > 0 && position > 0; position--)
		r = lsm_iter_next(iter);
	assert_true(r >= 0);
	if (r == 0)
		return false;

	key = lsm_iter_key(iter, &size);
	assert_ok(lsm_delete(fs_store(fs), TREE_META, key, size, NULL));
	return true;
}

static void whichever_key_a_base_loses_none_of_it_comes_to_light(void **state)
{
	struct fixture *f = *state;
	struct fs_check_options options = { .store = f->options.lsm, .repair = FS_REPAIR_ALL };
	uint64_t top = make_tree(f->fs), keys = count_keys(f->fs, TREE_META);
	struct fs_check_result result;
	unsigned position = 0;

	for (make_branch(f->fs, top, "b"); erase_hidden_key(f->fs, position); position++) {
		fixture_close(f);
		assert_ok(fs_check("store", &options, &result, NULL));
		assert_true(result.problems > 0 && result.remaining == 0);
		fixture_open(f);
		assert_branches(f->fs, "/b</top ");
		assert_ok(delete_branch(f->fs, "b"));
		assert_int_equal(count_keys(f->fs, TREE_META), keys);
		make_branch(f->fs, top, "b");
	}
	assert_int_equal(position, 13);
}

static void a_new_superblock_still_keeps_release_0_1_out(void **state)
{
	struct fixture *f = *state;
	struct superblock old = f->fs->superblock;
	CLEANUP(buffer_release) struct buffer value = { 0 };
	struct fs_key key = key_of_kind(0, KEY_SUPERBLOCK);

	make_branch(f->fs, make_tree(f->fs), "b");
	superblock_encode(&old, &value);
	assert_ok(lsm_put(fs_store(f->fs), key.tree, key.bytes, key.size, value.data, value.size,
			  NULL));
	assert_repaired(f, "branch-version ", "", "/b</top ");
	assert_int_equal(stored_version(f->fs), 2);
}

static void count_walk(void *walks, const char *phase, uint64_t done, uint64_t total)
{
	*(unsigned *)walks += done == 0 && strcmp(phase, "checking snapshots") == 0;
}

static void snapshots_with_branches_need_no_walk_each(void **state)
{
	struct fixture *f = *state;
	unsigned walks = 0;
	struct fs_check_options options = { f->options.lsm, .on_progress = count_walk,
					    .context = &walks };
	uint64_t top = make_tree(f->fs);
	struct fs_check_result result;

	for (unsigned i = 0; i < 3; i++) {
		make_branch(f->fs, top, numbered(i).text);
		snap(f->fs, numbered(i).text);
	}
	fixture_close(f);
	assert_ok(fs_check("store", &options, &result, NULL));
	assert_int_equal(result.problems, 0);
	assert_int_equal(walks, 1);
	fixture_open(f);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FS_TEST(follows_its_source_and_itself_wherever_they_go),
		FS_TEST(a_snapshots_directory_has_the_present_one_for_its_source),
		FS_TEST(bad_input_writes_nothing),
		FS_TEST(no_request_reaches_the_base),
		FS_TEST(no_way_of_removing_it_leaks_the_base),
		FS_TEST(keeps_only_its_own_data_alive),
		FS_TEST(new_files_never_fall_within_a_table_of_bases),
		FS_TEST(small_files_are_stored_once_for_a_branch_and_its_base),
		FS_TEST(what_is_in_use_behaves_as_unlinked_before_and_after_the_freeing),
		FS_TEST(what_is_moved_out_during_the_deletion_stays_whole),
		FS_TEST(neither_an_open_nor_a_close_waits_for_the_freeing),
		FS_TEST(a_full_store_refuses_a_branch_and_takes_its_deletion),
		FS_TEST(a_branch_gets_the_room_of_one_that_waits_to_be_freed),
		FS_TEST(a_lost_record_leaves_a_plain_directory),
		FS_TEST(a_lost_base_is_replaced_by_an_empty_one),
		FS_TEST(a_base_keeps_its_files_when_its_own_inode_is_lost),
		FS_TEST(whichever_key_a_base_loses_none_of_it_comes_to_light),
		FS_TEST(a_new_superblock_still_keeps_release_0_1_out),
		FS_TEST(snapshots_with_branches_need_no_walk_each),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
