#include "format/keys.h"
#include "snapshot_fixture.h"
#include "support/random.h"

#include <unistd.h>

#define TOP FS_ROOT_INO
#define PUNCH (FS_FALLOCATE_PUNCH_HOLE | FS_FALLOCATE_KEEP_SIZE)
#define SPAN 40000

/* Data is never 0, so the zeros are exactly the holes. */
struct mirror {
	uint64_t ino, size;
	uint8_t bytes[2 * SPAN];
};

static void assert_mirrored(struct fs *fs, const struct mirror *file)
{
	uint8_t back[sizeof(file->bytes)];
	uint64_t data = 0;

	assert_int_equal(fs_read(fs, file->ino, 0, sizeof(back), back), file->size);
	assert_int_equal(memcmp(back, file->bytes, file->size), 0);
	for (uint64_t i = 0; i < file->size; i++)
		data += back[i] != 0;
	assert_int_equal(stat_of(fs, file->ino).st_blocks, (data + 511) / 512);
}

static void write_pieces(struct fs *fs, struct mirror *file, uint64_t at, size_t size, size_t piece)
{
	for (size_t i = 0; i < size; i++)
		file->bytes[at + i] = (uint8_t)(1 + (i + piece) % 251);
	for (size_t i = 0; i < size; i += piece)
		assert_true(fs_write(fs, &root, file->ino, at + i, MIN(piece, size - i),
				     file->bytes + at + i) > 0);
	file->size = MAX(file->size, at + size);
}

static void edit(struct fs *fs, struct mirror *file, struct random *random)
{
	uint64_t at = random_below(random, MIN(file->size + 1, SPAN));
	uint64_t to = random_below(random, SPAN), size = 1 + random_below(random, SPAN);

	switch (random_below(random, 8)) {
	case 0:
		assert_ok(fs_fallocate(fs, &root, file->ino, PUNCH, at, size));
		memset(file->bytes + at, 0, size);
		break;
	case 1:
	case 2:
		file->size = random_one_in(random, 2) ? 0 : to;
		assert_ok(resize(fs, file->ino, file->size));
		memset(file->bytes + file->size, 0, sizeof(file->bytes) - file->size);
		break;
	case 3:
		size = MIN(file->size - at, MAX(at, to) - MIN(at, to));
		assert_int_equal(fs_copy_range(fs, &root, file->ino, at, file->ino, to, size),
				 size);
		memcpy(file->bytes + to, file->bytes + at, size);
		file->size = size > 0 ? MAX(file->size, to + size) : file->size;
		break;
	default:
		write_pieces(fs, file, at, size, random_one_in(random, 2) ? 300 : size);
	}
}

static void edits_match_an_array_and_leave_no_keys(void **state)
{
	struct fixture *f = *state;
	struct random random = { test_setting("SEED", 1) };
	struct mirror file = { .ino = make(f->fs, TOP, "f", 0644) };

	for (int i = 0; i < 1000; i++) {
		edit(f->fs, &file, &random);
		assert_mirrored(f->fs, &file);
		if (i % 50 == 0)
			assert_ok(lsm_flush(fs_store(f->fs)));
	}
	assert_ok(fs_unlink(f->fs, TOP, "f"));
	assert_int_equal(count_keys(f->fs, TREE_DATA), 0);
}

static void tiny_appends_are_joined(void **state)
{
	struct fixture *f = *state;
	struct mirror file = { .ino = make(f->fs, TOP, "f", 0644) };

	write_pieces(f->fs, &file, 0, SPAN, 10);
	assert_mirrored(f->fs, &file);
	assert_true(count_keys(f->fs, TREE_DATA) < SPAN / 4096 + 32);
}

static void a_file_reaches_the_largest_size(void **state)
{
	struct fixture *f = *state;
	uint64_t ino = make(f->fs, TOP, "f", 0644);
	char back[8];

	assert_int_equal(fs_write(f->fs, &root, ino, FS_SIZE_MAX - 1, 2, "xy"), -EFBIG);
	assert_int_equal(fs_write(f->fs, &root, ino, FS_SIZE_MAX - 1, 1, "x"), 1);
	assert_int_equal(fs_read(f->fs, ino, FS_SIZE_MAX - 2, sizeof(back), back), 2);
	assert_memory_equal(back, "\0x", 2);
	assert_int_equal(fs_seek(f->fs, ino, 5, SEEK_HOLE), 5);
	assert_int_equal(fs_seek(f->fs, ino, 5, SEEK_DATA), FS_SIZE_MAX - 1);
	assert_int_equal(resize(f->fs, ino, FS_SIZE_MAX + 1), -EFBIG);
	assert_int_equal(fs_fallocate(f->fs, &root, ino, 0, 0, FS_SIZE_MAX), -ENOSPC);
}

static void unreadable_extents_give_eio_and_can_be_deleted(void **state)
{
	struct fixture *f = *state;
	struct memory_fault fault = { CALL_READ, .persistent = true, .outcome.error = -ENOSYS };
	struct mirror file = { .ino = make(f->fs, TOP, "f", 0644) };

	write_pieces(f->fs, &file, 1000, 6000, 2000);
	assert_ok(lsm_flush(fs_store(f->fs)));
	memory_storage_set_fault(f->options.lsm.storage, &fault);
	assert_int_equal(fs_read(f->fs, file.ino, 0, SPAN, file.bytes), -EIO);
	assert_ok(resize(f->fs, file.ino, 0));
	memory_storage_set_fault(f->options.lsm.storage, NULL);
	assert_int_equal(count_keys(f->fs, TREE_DATA), 0);
}

/* Returns the bytes that fitted. */
static uint64_t fill(struct fs *fs, uint64_t ino)
{
	static uint8_t block[256 << 10];
	uint64_t size = 0;
	ssize_t r;

	random_fill(&(struct random){ 1 }, block, sizeof(block));
	for (size_t piece = sizeof(block); piece > 0; piece /= 8) {
		while ((r = fs_write(fs, &root, ino, size, piece, block)) > 0)
			size += piece;
		assert_int_equal(r, -ENOSPC);
	}
	assert_int_equal(stat_of(fs, ino).st_size, size);
	return size;
}

/* Such a write keeps the rest of an extent, and so pins the tables that have it. */
static void overwrites_that_split_extents_find_the_dead_space(void **state)
{
	const size_t size = 20 * MIB, piece = 300 * KIB + 1;
	CLEANUP(freep) uint8_t *bytes = noise(1, size);
	struct fixture *f = *state;
	uint64_t ino;

	fixture_close(f);
	f->options.lsm.capacity = 32 * MIB;
	fixture_open(f);
	ino = make(f->fs, TOP, "f", 0644);
	for (size_t at = 0; at < size; at += MIB)
		assert_int_equal(fs_write(f->fs, &root, ino, at, MIB, bytes + at), MIB);

	for (size_t start = 1; start < 4; start++) {
		assert_ok(lsm_flush(fs_store(f->fs)));
		for (size_t at = start; at + piece <= size; at += piece)
			assert_int_equal(fs_write(f->fs, &root, ino, at, piece, bytes + at), piece);
	}
	assert_noise(f->fs, ino, 1, size);
}

static void a_full_store_opens_and_empties(void **state)
{
	struct fixture *f = *state;
	uint64_t ino = make(f->fs, TOP, "a", 0644), size;
	char byte;

	fixture_close(f);
	f->options.lsm.capacity = 64 * MIB;
	fixture_open(f);
	size = fill(f->fs, ino);
	assert_true(size > 32 * MIB);

	fixture_crash(f, CRASH_PROCESS);
	assert_int_equal(fs_read(f->fs, ino, size - 1, 1, &byte), 1);
	assert_ok(fs_fallocate(f->fs, &root, ino, PUNCH, 10, 10));
	assert_ok(resize(f->fs, ino, size - 1));
	assert_ok(fs_unlink(f->fs, TOP, "a"));
	ino = make(f->fs, TOP, "b", 0644);
	assert_ok(fs_fallocate(f->fs, &root, ino, FS_FALLOCATE_KEEP_SIZE, 0, size / 2));
	assert_true(fill(f->fs, ino) > size / 10 * 9);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FS_TEST(edits_match_an_array_and_leave_no_keys),
		FS_TEST(tiny_appends_are_joined),
		FS_TEST(a_file_reaches_the_largest_size),
		FS_TEST(unreadable_extents_give_eio_and_can_be_deleted),
		FS_TEST(overwrites_that_split_extents_find_the_dead_space),
		FS_TEST(a_full_store_opens_and_empties),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
