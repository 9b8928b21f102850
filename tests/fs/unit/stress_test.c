/* Threads race over a few names. Then the tree is taken down, which must leave no key behind. */
#include "fixture.h"
#include "format/keys.h"
#include "support/random.h"

#include <pthread.h>

#define THREADS 4
#define NAMES 4
#define FILE_SIZE 6000

struct racer {
	struct fs *fs;
	struct random random;
	pthread_t thread;
	int failure;
};

static struct name any_name(struct racer *racer)
{
	return numbered(random_below(&racer->random, NAMES));
}

static uint64_t wander(struct racer *racer)
{
	uint64_t ino = FS_ROOT_INO;
	struct fs_attr attr;

	while (!random_one_in(&racer->random, 3) &&
	       fs_lookup(racer->fs, ino, any_name(racer).text, &attr) == 0) {
		ino = attr.stat.st_ino;
		fs_forget(racer->fs, ino, 1);
	}
	return ino;
}

/* Files are written whole with one byte that is not 0, so any mixture is a torn request. */
static int use_file(struct racer *racer, uint64_t ino)
{
	uint8_t bytes[FILE_SIZE];
	ssize_t r = fs_read(racer->fs, ino, 0, sizeof(bytes), bytes);

	if (r < 0)
		return (int)r;
	if (r > 0 && (r != FILE_SIZE || bytes[0] == 0 || memcmp(bytes, bytes + 1, r - 1) != 0))
		return -EIO;
	if (random_one_in(&racer->random, 4))
		return resize(racer->fs, ino, 0);

	memset(bytes, 1 + (int)random_below(&racer->random, 255), sizeof(bytes));
	return (int)fs_write(racer->fs, &root, ino, 0, sizeof(bytes), bytes);
}

static int act(struct racer *racer, struct fs_attr *held)
{
	uint64_t a = wander(racer), b = wander(racer);
	struct name name = any_name(racer);
	struct fs *fs = racer->fs;

	switch (random_below(&racer->random, 9)) {
	case 0:
		return fs_mknod(fs, &root, a, name.text, 0644, 0, held);
	case 1:
		return fs_mkdir(fs, &root, a, name.text, 0755, held);
	case 2:
		return fs_link(fs, a, b, name.text, held);
	case 3:
		return fs_unlink(fs, a, name.text);
	case 4:
		return fs_rmdir(fs, a, name.text);
	case 5:
	case 6:
		return fs_rename(fs, &root, a, name.text, b, any_name(racer).text,
				 (unsigned)random_below(&racer->random, 3));
	default:
		return use_file(racer, a);
	}
}

static void *race(void *argument)
{
	struct racer *racer = argument;
	uint64_t held = 0;

	for (uint64_t i = test_setting("STEPS", 20000); i > 0 && !racer->failure; i--) {
		struct fs_attr attr = { 0 };
		int r = act(racer, &attr);

		if (r < 0 && r != -ENOENT && r != -EEXIST && r != -ENOTDIR && r != -EISDIR &&
		    r != -ENOTEMPTY && r != -EINVAL && r != -EPERM && r != -ESTALE)
			racer->failure = r;
		if (attr.stat.st_ino != 0) {
			fs_forget(racer->fs, held, 1);
			held = attr.stat.st_ino;
		}
	}
	fs_forget(racer->fs, held, 1);
	return NULL;
}

static void take_down(struct fs *fs, uint64_t directory)
{
	for (unsigned i = 0; i < NAMES; i++) {
		uint64_t ino = find(fs, directory, numbered(i).text);

		if (ino != 0 && S_ISDIR(stat_of(fs, ino).st_mode)) {
			assert_int_equal(find(fs, ino, ".."), directory);
			take_down(fs, ino);
			assert_ok(fs_rmdir(fs, directory, numbered(i).text));
		} else if (ino != 0) {
			assert_ok(fs_unlink(fs, directory, numbered(i).text));
		}
	}
	assert_int_equal(stat_of(fs, directory).st_nlink, 2);
}

static void racing_requests_keep_the_tree_whole(void **state)
{
	struct fixture *f = *state;
	struct racer racers[THREADS];
	struct statvfs space;

	fixture_close(f);
	f->options.lsm.manual = false;
	f->options.lsm.memtable_size = MIB;
	f->options.inode_cache_size = 16 * KIB;
	f->options.atime = FS_ATIME_STRICT;
	fixture_open(f);

	for (unsigned i = 0; i < THREADS; i++) {
		racers[i] = (struct racer){ .fs = f->fs };
		racers[i].random.state = test_setting("SEED", 1) * THREADS + i;
		assert_ok(pthread_create(&racers[i].thread, NULL, race, &racers[i]));
	}
	for (unsigned i = 0; i < THREADS; i++)
		assert_ok(pthread_join(racers[i].thread, NULL));
	for (unsigned i = 0; i < THREADS; i++)
		assert_ok(racers[i].failure);

	take_down(f->fs, FS_ROOT_INO);
	assert_int_equal(count_keys(f->fs, TREE_META), EMPTY_META_KEYS);
	assert_int_equal(count_keys(f->fs, TREE_DATA), 0);
	fixture_close(f);
	fixture_open(f);
	assert_ok(fs_statfs(f->fs, &space));
	assert_int_equal(space.f_files - space.f_ffree, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = { FS_TEST(racing_requests_keep_the_tree_whole) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
