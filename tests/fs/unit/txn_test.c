#include "core/txn.h"
#include "fixture.h"

#define SOME_INO 77

static int put_key_alone(struct txn *txn, void *request)
{
	txn_put_empty(txn, key_of_extent(SOME_INO, 1));
	return 0;
}

static void keys_are_committed_though_no_inode_is_dirty(void **state)
{
	struct fixture *f = *state;

	assert_ok(txn_run(f->fs, put_key_alone, NULL, NULL));
	assert_int_equal(count_keys(f->fs, TREE_DATA), 1);
	fixture_close(f);
	fixture_open(f);
	assert_int_equal(count_keys(f->fs, TREE_DATA), 1);
}

static int put_refused_key(struct txn *txn, void *request)
{
	struct fs_key key = key_of_extent(SOME_INO, 1);

	key.tree = TREE_DATA + 1;
	txn_put_empty(txn, key);
	return 0;
}

static void a_refused_key_is_reported_though_the_batch_is_empty(void **state)
{
	struct fixture *f = *state;

	assert_int_equal(txn_run(f->fs, put_refused_key, NULL, NULL), -EIO);
}

static int lock_root(struct txn *txn, void *request)
{
	struct txn_inode *locked;

	return txn_lock(txn, FS_ROOT_INO, &locked);
}

static void a_body_that_changes_nothing_writes_nothing(void **state)
{
	struct fixture *f = *state;
	uint64_t before = lsm_sequence(fs_store(f->fs));

	assert_ok(txn_run(f->fs, lock_root, NULL, NULL));
	assert_int_equal(lsm_sequence(fs_store(f->fs)), before);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FS_TEST(keys_are_committed_though_no_inode_is_dirty),
		FS_TEST(a_refused_key_is_reported_though_the_batch_is_empty),
		FS_TEST(a_body_that_changes_nothing_writes_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
