#include "scene.h"

#include <inttypes.h>

static uint8_t pattern(uint64_t ino, uint64_t offset)
{
	uint64_t mixed = (ino << 40 | offset) * UINT64_C(0x9e3779b97f4a7c15);

	return (uint8_t)((mixed ^ mixed >> 29) * UINT64_C(0xbf58476d1ce4e5b9) >> 56) | 1;
}

void write_pattern(struct fs *fs, uint64_t ino, uint64_t offset, size_t size)
{
	CLEANUP(freep) uint8_t *bytes = malloc(size);

	assert_non_null(bytes);
	for (size_t i = 0; i < size; i++)
		bytes[i] = pattern(ino, offset + i);
	assert_int_equal(fs_write(fs, &root, ino, offset, size, bytes), size);
}

int read_pattern(struct fs *fs, uint64_t ino, uint64_t offset, size_t size)
{
	CLEANUP(freep) uint8_t *bytes = malloc(size);
	ssize_t r;

	assert_non_null(bytes);
	r = fs_read(fs, ino, offset, size, bytes);
	for (ssize_t i = 0; i < r; i++)
		if (bytes[i] != pattern(ino, offset + i))
			fail_msg("inode %" PRIu64 " has a wrong byte at %" PRIu64, ino, offset + i);
	return r < 0 ? (int)r : (size_t)r == size ? 0 : -ENODATA;
}

void assert_hole(struct fs *fs, uint64_t ino, uint64_t offset)
{
	uint8_t byte = 1;

	assert_int_equal(fs_read(fs, ino, offset, 1, &byte), 1);
	assert_int_equal(byte, 0);
}

uint64_t resolve(struct fs *fs, const char *path)
{
	char copy[256], *rest = copy;
	uint64_t ino = FS_ROOT_INO;

	snprintf(copy, sizeof(copy), "%s", path);
	while (rest && ino != 0)
		ino = find(fs, ino, strsep(&rest, "/"));
	return ino;
}

static void build(struct scene *s, struct fs *fs)
{
	struct fs_attr attr;

	s->dir = make(fs, FS_ROOT_INO, "dir", S_IFDIR | 0755);
	s->file = make(fs, s->dir, "file", S_IFREG | 0644);
	s->sub = make(fs, s->dir, "sub", S_IFDIR | 0755);
	s->deep = make(fs, s->sub, "deep", S_IFREG | 0644);
	s->sparse = make(fs, FS_ROOT_INO, "sparse", S_IFREG | 0644);
	assert_ok(fs_symlink(fs, &root, FS_ROOT_INO, "link", "dir/file", &attr));
	s->link = attr.stat.st_ino;
	assert_ok(fs_link(fs, s->file, FS_ROOT_INO, "twin", &attr));
	assert_ok(fs_setxattr(fs, &root, s->file, "user.tag", "blue", 4, 0));

	write_pattern(fs, s->deep, 0, 100);
	for (uint64_t i = 0; i < 3; i++) {
		write_pattern(fs, s->file, i * PIECE, PIECE);
		write_pattern(fs, s->sparse, i * FAR, PIECE);
	}
}

static void draw(void *context, void *bytes, size_t size)
{
	random_fill(context, bytes, size);
}

static uint64_t fixed_time(void *context)
{
	return 1700000000 * NS_PER_S;
}

int scene_setup(void **state)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	struct fs_key key = key_of_kind(0, KEY_SUPERBLOCK);
	struct scene *s = calloc(1, sizeof(*s));

	assert_non_null(s);
	fs_options_init(&s->f.options);
	s->f.options.lsm.create = s->f.options.lsm.manual = true;
	s->f.options.lsm.environment = (struct lsm_environment){ .realtime_ns = fixed_time,
								 .random = draw,
								 .context = &s->random };
	s->f.options.lsm.block_size = 512;
	s->f.options.lsm.storage = memory_new();
	fixture_open(&s->f);
	build(s, s->f.fs);

	assert_int_equal(lsm_get(fs_store(s->f.fs), NULL, key.tree, key.bytes, key.size, &value),
			 1);
	assert_ok(superblock_decode(slice_of_value(&value), &s->superblock));
	*state = s;
	return 0;
}

int scene_teardown(void **state)
{
	struct scene *s = *state;

	if (s->seed != 0)
		print_error("Repeat it with SEED=%" PRIu64 " LSMFS_CHECK_ROUNDS=1\n", s->seed);
	scene_close(s);
	storage_free(s->f.options.lsm.storage);
	buffer_release(&s->findings);
	free(s);
	return 0;
}

void scene_close(struct scene *s)
{
	fixture_close(&s->f);
	assert_ok(lsm_close(TAKE(s->db)));
}

void scene_tamper(struct scene *s)
{
	struct lsm_options options = s->f.options.lsm;

	scene_close(s);
	fs_set_trees(&options);
	assert_ok(lsm_open("store", &options, &s->db, NULL));
}

void put_key(struct scene *s, struct fs_key key, const void *value, size_t size)
{
	if (!s->db)
		scene_tamper(s);
	assert_ok(lsm_put(s->db, key.tree, key.bytes, key.size, value, size, NULL));
}

void delete_key(struct scene *s, struct fs_key key)
{
	if (!s->db)
		scene_tamper(s);
	assert_ok(lsm_delete(s->db, key.tree, key.bytes, key.size, NULL));
}

struct inode get_inode(struct scene *s, uint64_t ino)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	struct inode inode;

	if (!s->db)
		scene_tamper(s);
	assert_int_equal(fs_view_get_inode(&(struct fs_view){ .db = s->db }, ino, &value, &inode),
			 1);
	if (S_ISLNK(inode.mode))
		inode.target = slice_of_string("dir/file");
	return inode;
}

void put_inode(struct scene *s, uint64_t ino, const struct inode *inode)
{
	CLEANUP(buffer_release) struct buffer value = { 0 };

	inode_encode(inode, &value);
	put_key(s, key_of_kind(ino, KEY_INODE), value.data, value.size);
}

uint32_t hash_of(const struct scene *s, const char *name)
{
	return dir_bucket_hash(s->superblock.name_secret, slice_of_string(name));
}

void put_entry(struct scene *s, uint64_t directory, uint32_t hash, struct dir_entry entry)
{
	CLEANUP(buffer_release) struct buffer value = { 0 };

	dir_bucket_encode(&(struct dir_bucket){ { entry } }, &value);
	put_key(s, key_of_dir_bucket(directory, hash), value.data, value.size);
}

struct fs_key bucket_key(const struct scene *s, uint64_t directory, const char *name)
{
	return key_of_dir_bucket(directory, hash_of(s, name));
}

struct fs_key link_key(const struct scene *s, uint64_t ino, uint64_t directory, const char *name)
{
	return key_of_link(ino, directory, cookie_of(hash_of(s, name), 0));
}

static void take_finding(void *context, const struct fs_finding *finding)
{
	static const char *const levels[] = { "note", "problem", "repair" };
	struct buffer *out = context;

	buffer_printf(out, "%s %s", levels[finding->level], finding->code);
	if (finding->snapshot)
		buffer_printf(out, " @%s", finding->snapshot);
	if (finding->file || finding->path)
		buffer_printf(out, " %s", finding->file ? finding->file : finding->path);
	if (finding->size > 0)
		buffer_printf(out, " %" PRIu64 "+%" PRIu64, finding->offset, finding->size);
	buffer_printf(out, " (%s)\n", finding->text);
}

struct fs_check_options scene_options(struct scene *s, enum fs_repair repair)
{
	return (struct fs_check_options){
		.store = s->f.options.lsm,
		.repair = repair,
		.on_finding = take_finding,
		.context = &s->findings,
	};
}

void scene_check_with(struct scene *s, const struct fs_check_options *options)
{
	struct lsm_error error;

	scene_close(s);
	buffer_clear(&s->findings);
	buffer_printf(&s->findings, "\n");
	if (fs_check("store", options, &s->result, &error) < 0)
		fail_msg("%s%s", error.message, s->findings.data);
}

void scene_check(struct scene *s, enum fs_repair repair)
{
	struct fs_check_options options = scene_options(s, repair);

	scene_check_with(s, &options);
}

bool has_finding(const struct scene *s, const char *start)
{
	char line[256];

	snprintf(line, sizeof(line), "\n%s ", start);
	return strstr((const char *)s->findings.data, line);
}

void assert_finding(const struct scene *s, const char *start)
{
	if (!has_finding(s, start))
		fail_msg("no \"%s\" in:%s", start, s->findings.data);
}

void assert_clean(struct scene *s)
{
	uint64_t digest;

	scene_close(s);
	digest = memory_storage_digest(s->f.options.lsm.storage);
	scene_check(s, FS_REPAIR_ALL);
	if (s->result.problems > 0)
		fail_msg("not clean:%s", s->findings.data);
	assert_int_equal(memory_storage_digest(s->f.options.lsm.storage), digest);
}

struct crashes {
	struct lsm_storage *storage;
	struct lsm_storage *images[256];
	size_t count;
};

static void crash_at_write(void *context, const struct memory_call *call,
			   struct memory_outcome *outcome)
{
	struct crashes *crashes = context;

	if (call->kind == CALL_WRITE && crashes->count < ARRAY_SIZE(crashes->images))
		crashes->images[crashes->count++] =
			memory_image(crashes->storage, CRASH_KEEP_ALL, 1);
}

static void repair_fully(struct scene *s)
{
	scene_check(s, FS_REPAIR_ALL);
	if (s->result.remaining > 0)
		fail_msg("not repaired:%s", s->findings.data);
}

void assert_repaired(struct scene *s, const char *problem)
{
	struct crashes crashes = { .storage = s->f.options.lsm.storage };
	char line[200];
	uint64_t digest;

	scene_close(s);
	digest = memory_storage_digest(crashes.storage);
	scene_check(s, FS_REPAIR_NONE);
	snprintf(line, sizeof(line), "problem %s", problem);
	assert_finding(s, line);
	assert_true(s->result.remaining > 0);
	assert_int_equal(memory_storage_digest(crashes.storage), digest);

	memory_storage_set_hook(crashes.storage, crash_at_write, &crashes);
	repair_fully(s);
	memory_storage_set_hook(crashes.storage, NULL, NULL);
	assert_true(s->result.repairs > 0);

	for (size_t i = 0; i < crashes.count; i++) {
		s->f.options.lsm.storage = crashes.images[i];
		repair_fully(s);
		storage_free(crashes.images[i]);
	}
	s->f.options.lsm.storage = crashes.storage;
	assert_clean(s);
	fixture_open(&s->f);
}

void assert_intact(struct scene *s)
{
	struct fs *fs = s->f.fs;
	char text[FS_SYMLINK_MAX + 1];

	assert_int_equal(resolve(fs, "dir/file"), s->file);
	assert_int_equal(resolve(fs, "twin"), s->file);
	assert_int_equal(resolve(fs, "dir/sub/deep"), s->deep);
	assert_int_equal(resolve(fs, "dir/sub/.."), s->dir);
	assert_int_equal(resolve(fs, "sparse"), s->sparse);
	assert_int_equal(resolve(fs, "link"), s->link);
	assert_int_equal(stat_of(fs, FS_ROOT_INO).st_size, 4);
	assert_int_equal(stat_of(fs, s->dir).st_size, 2);
	assert_int_equal(stat_of(fs, s->dir).st_nlink, 3);
	assert_int_equal(stat_of(fs, s->file).st_nlink, 2);
	assert_int_equal(stat_of(fs, s->file).st_blocks, 3 * PIECE / 512);

	assert_ok(read_pattern(fs, s->file, 0, 3 * PIECE));
	assert_ok(read_pattern(fs, s->deep, 0, 100));
	assert_ok(read_pattern(fs, s->sparse, 2 * FAR, PIECE));
	assert_hole(fs, s->sparse, PIECE);
	assert_int_equal(fs_getxattr(fs, s->file, "user.tag", text, sizeof(text)), 4);
	assert_int_equal(fs_readlink(fs, s->link, text), 8);
	assert_string_equal(text, "dir/file");
}

struct first_entry {
	char name[FS_NAME_MAX + 1];
	uint64_t ino;
	mode_t type;
};

static bool take_first(void *context, const struct fs_dirent *entry)
{
	struct first_entry *first = context;

	if (name_is_dots(slice_of_string(entry->name)))
		return true;

	snprintf(first->name, sizeof(first->name), "%s", entry->name);
	first->ino = entry->ino;
	first->type = entry->type;
	return false;
}

static void remove_within(struct fs *fs, uint64_t directory)
{
	for (;;) {
		struct first_entry first = { 0 };

		assert_ok(fs_readdir(fs, directory, 0, take_first, &first));
		if (first.ino == 0)
			return;

		if (S_ISDIR(first.type))
			remove_within(fs, first.ino);
		assert_ok((S_ISDIR(first.type) ? fs_rmdir : fs_unlink)(fs, directory, first.name));
	}
}

void assert_removable(struct scene *s)
{
	remove_within(s->f.fs, FS_ROOT_INO);
	assert_int_equal(count_keys(s->f.fs, TREE_META), EMPTY_META_KEYS);
	assert_int_equal(count_keys(s->f.fs, TREE_DATA), 0);
	assert_clean(s);
}
