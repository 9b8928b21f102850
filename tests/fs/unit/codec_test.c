#include "format/inode.h"
#include "format/keys.h"
#include "format/totals.h"
#include "support/test.h"

#define BYTES(literal) slice_of(literal, sizeof(literal) - 1)

static void assert_key(struct fs_key key, struct slice expected, enum key_kind kind)
{
	struct key_fields fields;

	assert_true(slice_equal(slice_of(key.bytes, key.size), expected));
	assert_ok(key_parse(key.tree, expected, &fields));
	assert_int_equal(fields.kind, kind);
	assert_int_equal(fields.ino, 0x102);
	for (size_t size = 0; size < expected.size; size++)
		assert_int_equal(key_parse(key.tree, slice_of(key.bytes, size), &fields), -EUCLEAN);
}

static void keys_follow_the_grammar(void **state)
{
	assert_key(key_of_kind(0x102, KEY_INODE), BYTES("\0\0\0\0\0\0\1\2\x10"), KEY_INODE);
	assert_key(key_of_dir_bucket(0x102, 0x304), BYTES("\0\0\0\0\0\0\1\2\x13\0\0\3\4"),
		   KEY_DIR_BUCKET);
	assert_key(key_of_link(0x102, 5, 9),
		   BYTES("\0\0\0\0\0\0\1\2\x11\0\0\0\0\0\0\0\5\0\0\0\x09"), KEY_LINK);
	assert_key(key_of_orphan(0x102), BYTES("\0\0\0\0\0\0\0\0\4\0\0\0\0\0\0\1\2"), KEY_ORPHAN);
	assert_key(key_of_extent(0x102, 7), BYTES("\0\0\0\0\0\0\1\2\0\0\0\0\0\0\0\7"), KEY_EXTENT);
}

static void an_inode_follows_the_grammar(void **state)
{
	const struct slice golden = BYTES("\xa4\x83\x02\1\2\3\x10\0"
					  "\1\5\2\6\4\7\6\x08"
					  "\x80\1\x64\x32\2");
	CLEANUP(buffer_release) struct buffer out = { 0 };
	struct inode inode;

	for (size_t size = 0; size < golden.size; size++)
		assert_int_equal(inode_decode(slice_of(golden.data, size), &inode), -EUCLEAN);
	assert_ok(inode_decode(golden, &inode));
	assert_int_equal(inode.mode, S_IFREG | 0644);
	assert_true(inode.uid == 1 && inode.gid == 2 && inode.links == 3);
	assert_true(inode.atime.tv_sec == -1 && inode.atime.tv_nsec == 5);
	assert_true(inode.mtime.tv_sec == 1 && inode.ctime.tv_sec == 2);
	assert_true(inode.size == 128 && inode.data_end == 100 && inode.data_bytes == 50);
	inode_encode(&inode, &out);
	assert_true(slice_equal(buffer_slice(&out), golden));
}

static void a_bucket_follows_the_grammar(void **state)
{
	const struct slice golden = BYTES("\x08\5\1x\x74\6\2yz");
	CLEANUP(buffer_release) struct buffer out = { 0 };
	struct dir_bucket bucket;

	assert_ok(dir_bucket_decode(golden, &bucket));
	assert_int_equal(dir_bucket_find(&bucket, BYTES("yz")), 7);
	assert_true(bucket.slots[7].ino == 6 && bucket.slots[7].type == S_IFDIR);
	assert_int_equal(dir_bucket_free_slot(&bucket), 1);
	dir_bucket_encode(&bucket, &out);
	assert_true(slice_equal(buffer_slice(&out), golden));

	assert_int_equal(dir_bucket_decode(BYTES(""), &bucket), -EUCLEAN);
	assert_int_equal(dir_bucket_decode(BYTES("\x88\5\1x"), &bucket), -EUCLEAN);
	assert_int_equal(dir_bucket_decode(BYTES("\x08\5\1/"), &bucket), -EUCLEAN);
	assert_int_equal(dir_bucket_decode(BYTES("\x08\5\2.."), &bucket), -EUCLEAN);
	assert_int_equal(dir_bucket_decode(BYTES("\x08\5\1x\x18\6\1x"), &bucket), -EUCLEAN);
}

/* The example in the SipHash paper, whose result is 0xa129ca6149be45e5. */
static void names_hash_by_siphash(void **state)
{
	uint8_t counting[NAME_SECRET_SIZE];

	for (size_t i = 0; i < sizeof(counting); i++)
		counting[i] = (uint8_t)i;
	assert_int_equal(dir_bucket_hash(counting, slice_of(counting, 15)), 0x9be45e5);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(keys_follow_the_grammar),
		cmocka_unit_test(an_inode_follows_the_grammar),
		cmocka_unit_test(a_bucket_follows_the_grammar),
		cmocka_unit_test(names_hash_by_siphash),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
