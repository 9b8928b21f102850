#include "core/context.h"
#include "fixture.h"

#define TOP FS_ROOT_INO

struct cursor {
	uint64_t cookie;
	char name[FS_NAME_MAX + 1];
};

static bool take_one(void *context, const struct fs_dirent *entry)
{
	struct cursor *cursor = context;

	if (cursor->name[0])
		return false;
	assert_true(entry->cookie > cursor->cookie && entry->cookie <= INT32_MAX);
	cursor->cookie = entry->cookie;
	snprintf(cursor->name, sizeof(cursor->name), "%s", entry->name);
	if (entry->attr)
		assert_int_equal(entry->attr->stat.st_ino, entry->ino);
	return true;
}

static bool next_entry(struct fs *fs, struct cursor *cursor)
{
	cursor->name[0] = '\0';
	assert_ok(fs_readdir_plus(fs, TOP, cursor->cookie, take_one, cursor));
	return cursor->name[0];
}

static uint32_t hash_of(struct fs *fs, const char *name)
{
	return dir_bucket_hash(fs->superblock.name_secret, slice_of_string(name));
}

static void a_listing_survives_unlinking_each_entry(void **state)
{
	struct fixture *f = *state;
	struct cursor cursor = { .cookie = 2 };
	unsigned count = 0;

	for (unsigned i = 0; i < 2000; i++)
		make(f->fs, TOP, numbered(i).text, 0644);
	for (; next_entry(f->fs, &cursor); count++) {
		uint64_t ino = find(f->fs, TOP, cursor.name);

		assert_ok(fs_unlink(f->fs, TOP, cursor.name));
		assert_int_equal(stat_of(f->fs, ino).st_nlink, 0);
		fs_forget(f->fs, ino, 1);
	}
	assert_int_equal(count, 2000);
	assert_int_equal(count_keys(f->fs, TREE_META), EMPTY_META_KEYS);
}

static void find_collision(struct fs *fs, struct name *a, struct name *b)
{
	CLEANUP(freep) uint32_t *by_low_bits = calloc(1 << 20, sizeof(*by_low_bits));

	assert_non_null(by_low_bits);
	for (uint32_t i = 1;; i++) {
		uint32_t hash, *earlier;

		*b = numbered(i);
		hash = hash_of(fs, b->text);
		earlier = &by_low_bits[hash % (1 << 20)];
		*a = numbered(*earlier);
		if (hash_of(fs, a->text) == hash)
			return;
		*earlier = i;
	}
}

static void names_with_one_hash_stay_apart(void **state)
{
	struct fixture *f = *state;
	struct cursor cursor = { .cookie = 2 };
	struct name a, b;
	uint64_t first, second;

	find_collision(f->fs, &a, &b);
	first = make(f->fs, TOP, a.text, 0644);
	second = make(f->fs, TOP, b.text, S_IFDIR | 0755);
	assert_ok(fs_rename(f->fs, &root, TOP, a.text, TOP, b.text, FS_RENAME_EXCHANGE));
	assert_int_equal(find(f->fs, TOP, a.text), second);
	assert_int_equal(find(f->fs, TOP, b.text), first);

	assert_true(next_entry(f->fs, &cursor));
	assert_ok(fs_rmdir(f->fs, TOP, cursor.name));
	assert_true(next_entry(f->fs, &cursor));
	assert_string_equal(cursor.name, b.text);
	assert_false(next_entry(f->fs, &cursor));

	assert_ok(fs_rename(f->fs, &root, TOP, b.text, TOP, a.text, FS_RENAME_WHITEOUT));
	assert_int_equal(find(f->fs, TOP, a.text), first);
	assert_int_equal(stat_of(f->fs, find(f->fs, TOP, b.text)).st_mode, S_IFCHR);
}

static void a_full_bucket_refuses_a_name(void **state)
{
	struct fixture *f = *state;
	CLEANUP(buffer_release) struct buffer value = { 0 };
	struct fs_key key = key_of_dir_bucket(TOP, hash_of(f->fs, "ninth"));
	struct dir_bucket bucket;
	struct fs_attr attr;

	for (unsigned i = 0; i < DIR_BUCKET_SLOTS; i++)
		bucket.slots[i] = (struct dir_entry){ 9, S_IFREG, slice_of("abcdefgh", i + 1) };
	dir_bucket_encode(&bucket, &value);
	assert_ok(lsm_put(fs_store(f->fs), key.tree, key.bytes, key.size, value.data, value.size,
			  NULL));
	assert_int_equal(fs_mknod(f->fs, &root, TOP, "ninth", 0644, 0, &attr), -ENOSPC);
	assert_int_equal(count_keys(f->fs, TREE_META), EMPTY_META_KEYS + 1);
}

static void rename_makes_no_cycle(void **state)
{
	struct fixture *f = *state;
	uint64_t a = make(f->fs, TOP, "a", S_IFDIR), b = make(f->fs, a, "b", S_IFDIR);

	make(f->fs, b, "file", 0644);
	assert_int_equal(fs_rename(f->fs, &root, TOP, "a", b, "x", 0), -EINVAL);
	assert_int_equal(fs_rename(f->fs, &root, b, "file", TOP, "a", 0), -ENOTEMPTY);
	assert_int_equal(fs_rename(f->fs, &root, b, "file", TOP, "a", FS_RENAME_EXCHANGE), -EINVAL);
	assert_int_equal(fs_rename(f->fs, &root, a, "b", TOP, "a", 0), -ENOTEMPTY);
	assert_ok(fs_rename(f->fs, &root, a, "b", TOP, "b", 0));
	assert_int_equal(find(f->fs, b, ".."), TOP);
	assert_int_equal(stat_of(f->fs, a).st_nlink, 2);
	assert_int_equal(stat_of(f->fs, TOP).st_nlink, 4);
}

static void names_and_links_have_limits(void **state)
{
	struct fixture *f = *state;
	char text[FS_SYMLINK_MAX + 2] = "", back[FS_SYMLINK_MAX + 1];
	struct fs_attr attr;
	uint64_t ino;

	memset(text, 'x', FS_NAME_MAX);
	ino = make(f->fs, TOP, text, 0644);
	text[FS_NAME_MAX] = 'x';
	assert_int_equal(fs_lookup(f->fs, TOP, text, &attr), -ENAMETOOLONG);

	memset(text, 'x', FS_SYMLINK_MAX);
	assert_ok(fs_symlink(f->fs, &root, TOP, "link", text, &attr));
	assert_int_equal(fs_readlink(f->fs, attr.stat.st_ino, back), FS_SYMLINK_MAX);
	assert_string_equal(back, text);
	text[FS_SYMLINK_MAX] = 'x';
	assert_int_equal(fs_symlink(f->fs, &root, TOP, "long", text, &attr), -ENAMETOOLONG);

	for (unsigned i = 1; i < FS_LINK_MAX; i++)
		assert_ok(fs_link(f->fs, ino, TOP, numbered(i).text, &attr));
	assert_int_equal(fs_link(f->fs, ino, TOP, "more", &attr), -EMLINK);
}

static void a_crash_frees_orphans_and_reuses_no_number(void **state)
{
	struct fixture *f = *state;
	struct fs_attr kept, lost;
	uint64_t unsynced;

	assert_ok(fs_tmpfile(f->fs, &root, TOP, 0600, &kept));
	assert_ok(fs_tmpfile(f->fs, &root, TOP, 0600, &lost));
	assert_int_equal(fs_write(f->fs, &root, lost.stat.st_ino, 0, 1, "x"), 1);
	assert_ok(fs_link(f->fs, kept.stat.st_ino, TOP, "kept", &kept));
	assert_ok(fs_sync(f->fs));
	unsynced = make(f->fs, TOP, "unsynced", 0644);

	fixture_crash(f, CRASH_DROP_ALL);
	assert_int_equal(find(f->fs, kept.stat.st_ino, "."), kept.stat.st_ino);
	assert_int_equal(fs_lookup(f->fs, lost.stat.st_ino, ".", &lost), -ESTALE);
	assert_int_equal(count_keys(f->fs, TREE_DATA), 0);
	assert_true(make(f->fs, TOP, "unsynced", 0644) > unsynced);
}

static void assert_refused(struct fixture *f, int code, const char *words)
{
	uint64_t before = memory_storage_digest(f->options.lsm.storage);
	struct lsm_error error;

	assert_int_equal(fs_open("store", &f->options, &f->fs, &error), code);
	assert_non_null(strstr(error.message, words));
	assert_int_equal(memory_storage_digest(f->options.lsm.storage), before);
}

static void unknown_stores_are_refused_untouched(void **state)
{
	struct fixture *f = *state;
	CLEANUP(buffer_release) struct buffer value = { 0 };
	struct fs_key key = key_of_kind(0, KEY_SUPERBLOCK);
	struct lsm *db;

	superblock_encode(&(struct superblock){ .version = 77 }, &value);
	assert_ok(lsm_put(fs_store(f->fs), key.tree, key.bytes, key.size, value.data, value.size,
			  NULL));
	fixture_close(f);
	assert_refused(f, -EPROTONOSUPPORT, "format version 77");

	storage_free(f->options.lsm.storage);
	f->options.lsm.storage = memory_new();
	assert_ok(lsm_open("store", &f->options.lsm, &db, NULL));
	assert_ok(lsm_close(db));
	assert_refused(f, -EMEDIUMTYPE, "not an lsmfs file system");
}

static void a_store_with_no_keys_opens_as_empty(void **state)
{
	struct fixture *f = *state;
	struct lsm *db;

	fixture_close(f);
	storage_free(f->options.lsm.storage);
	f->options.lsm.storage = memory_new();
	fs_set_trees(&f->options.lsm);
	assert_ok(lsm_open("store", &f->options.lsm, &db, NULL));
	assert_ok(lsm_close(db));

	f->options.lsm.create = false;
	f->options.lsm.read_only = true;
	fixture_open(f);
	assert_int_equal(find(f->fs, TOP, "a"), 0);
	assert_int_equal(fs_unlink(f->fs, TOP, "a"), -EROFS);
	fixture_close(f);
	f->options.lsm.read_only = false;
	fixture_open(f);
	make(f->fs, TOP, "a", 0644);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FS_TEST(a_listing_survives_unlinking_each_entry),
		FS_TEST(names_with_one_hash_stay_apart),
		FS_TEST(a_full_bucket_refuses_a_name),
		FS_TEST(rename_makes_no_cycle),
		FS_TEST(names_and_links_have_limits),
		FS_TEST(a_crash_frees_orphans_and_reuses_no_number),
		FS_TEST(unknown_stores_are_refused_untouched),
		FS_TEST(a_store_with_no_keys_opens_as_empty),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
