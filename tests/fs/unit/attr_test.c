#include "fixture.h"
#include "format/inode.h"
#include "format/keys.h"

#define TOP FS_ROOT_INO

/* With the given permissions for the owner, the mask and others; user 7 and the group have rwx. */
#define ACL(owner, mask, other)                                                                    \
	"\2\0\0\0"                                                                                 \
	"\1\0" owner "\0\0\0\0\0"                                                                  \
	"\2\0\7\0\7\0\0\0"                                                                         \
	"\4\0\7\0\0\0\0\0"                                                                         \
	"\x10\0" mask "\0\0\0\0\0"                                                                 \
	"\x20\0" other "\0\0\0\0\0"
#define ACL_SIZE 44

static void assert_acl(struct fs *fs, uint64_t ino, const char *name, const char *expected)
{
	char acl[ACL_SIZE];

	assert_int_equal(fs_getxattr(fs, ino, name, acl, sizeof(acl)), ACL_SIZE);
	assert_memory_equal(acl, expected, ACL_SIZE);
}

static int change_mode(struct fs *fs, uint64_t ino, mode_t mode)
{
	return fs_setattr(fs, &root, ino, &(struct fs_changes){ FS_SET_MODE, .mode = mode }, NULL);
}

static void a_default_acl_beats_the_umask(void **state)
{
	struct fixture *f = *state;
	const char *acl = ACL("\7", "\7", "\5");
	uint64_t dir = make(f->fs, TOP, "d", S_IFDIR | 0755);
	struct fs_attr attr;

	assert_ok(change_mode(f->fs, dir, 02777));
	assert_ok(fs_setxattr(f->fs, &root, dir, XATTR_DEFAULT_ACL, acl, ACL_SIZE, 0));
	assert_ok(fs_mkdir(f->fs, &user, dir, "sub", 0777, &attr));
	assert_int_equal(attr.stat.st_mode, S_IFDIR | 02775);
	assert_acl(f->fs, attr.stat.st_ino, XATTR_DEFAULT_ACL, acl);

	assert_ok(fs_mknod(f->fs, &user, dir, "file", 0666, 0, &attr));
	assert_int_equal(attr.stat.st_mode, S_IFREG | 0664);
	assert_int_equal(attr.stat.st_gid, 0);
	assert_acl(f->fs, attr.stat.st_ino, XATTR_ACCESS_ACL, ACL("\6", "\6", "\4"));
}

static void mode_and_acl_stay_in_step(void **state)
{
	struct fixture *f = *state;
	const char *acl = ACL("\6", "\5", "\0");
	uint64_t ino = make(f->fs, TOP, "f", 02644);

	assert_int_equal(fs_setxattr(f->fs, &root, ino, XATTR_ACCESS_ACL, acl, ACL_SIZE - 8, 0),
			 -EINVAL);
	assert_int_equal(fs_setxattr(f->fs, &root, ino, XATTR_DEFAULT_ACL, acl, ACL_SIZE, 0),
			 -EACCES);
	assert_ok(fs_setxattr(f->fs, &user, ino, XATTR_ACCESS_ACL, acl, ACL_SIZE, 0));
	assert_int_equal(stat_of(f->fs, ino).st_mode, S_IFREG | 0650);
	assert_ok(change_mode(f->fs, ino, 0421));
	assert_acl(f->fs, ino, XATTR_ACCESS_ACL, ACL("\4", "\2", "\1"));
}

static void a_write_drops_privileges(void **state)
{
	struct fixture *f = *state;
	uint64_t ino = make(f->fs, TOP, "f", 06755);

	assert_ok(fs_setxattr(f->fs, &root, ino, XATTR_CAPABILITY, "x", 1, 0));
	assert_int_equal(fs_write(f->fs, &root, ino, 0, 1, "x"), 1);
	assert_int_equal(stat_of(f->fs, ino).st_mode, S_IFREG | 06755);
	assert_int_equal(fs_listxattr(f->fs, &root, ino, NULL, 0), 0);
	assert_int_equal(fs_write(f->fs, &user, ino, 0, 1, "x"), 1);
	assert_int_equal(stat_of(f->fs, ino).st_mode, S_IFREG | 0755);
}

static void flags_protect_a_file(void **state)
{
	struct fixture *f = *state;
	uint64_t ino = make(f->fs, TOP, "f", 0644);

	assert_ok(fs_set_flags(f->fs, ino, FS_FLAG_APPEND));
	assert_int_equal(fs_write(f->fs, &root, ino, 0, 1, "x"), 1);
	assert_int_equal(fs_write(f->fs, &root, ino, 0, 1, "y"), -EPERM);
	assert_int_equal(resize(f->fs, ino, 0), -EPERM);
	assert_int_equal(fs_unlink(f->fs, TOP, "f"), -EPERM);
	assert_ok(fs_set_flags(f->fs, ino, FS_FLAG_IMMUTABLE));
	assert_int_equal(fs_write(f->fs, &root, ino, 1, 1, "y"), -EPERM);
	assert_int_equal(fs_rename(f->fs, &root, TOP, "f", TOP, "g", 0), -EPERM);
}

static void extended_attributes_have_limits(void **state)
{
	static const char value[FS_XATTR_VALUE_MAX + 1];
	struct fixture *f = *state;
	uint64_t ino = make(f->fs, TOP, "f", 0644);
	char name[FS_XATTR_NAME_MAX + 1];

	assert_int_equal(fs_setxattr(f->fs, &root, ino, "other.a", "", 0, 0), -EOPNOTSUPP);
	assert_int_equal(fs_setxattr(f->fs, &root, ino, "user.a", value, sizeof(value), 0), -E2BIG);
	assert_ok(fs_setxattr(f->fs, &root, ino, "trusted.a", value, FS_XATTR_VALUE_MAX, 0));
	assert_int_equal(fs_getxattr(f->fs, ino, "trusted.a", name, sizeof(name)), -ERANGE);
	assert_int_equal(fs_listxattr(f->fs, &root, ino, NULL, 0), sizeof("trusted.a"));
	assert_int_equal(fs_listxattr(f->fs, &user, ino, NULL, 0), 0);
	assert_ok(fs_removexattr(f->fs, ino, "trusted.a"));

	for (int i = 0; i <= 256; i++) {
		snprintf(name, sizeof(name), "user.%0250d", i);
		assert_int_equal(fs_setxattr(f->fs, &root, ino, name, "", 0, 0),
				 i < 256 ? 0 : -ENOSPC);
	}
	assert_ok(fs_unlink(f->fs, TOP, "f"));
	assert_int_equal(count_keys(f->fs, TREE_META), EMPTY_META_KEYS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FS_TEST(a_default_acl_beats_the_umask),   FS_TEST(mode_and_acl_stay_in_step),
		FS_TEST(a_write_drops_privileges),        FS_TEST(flags_protect_a_file),
		FS_TEST(extended_attributes_have_limits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
