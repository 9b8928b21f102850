/* Draws requests. */
#include "fs/model/request.h"

#include <pthread.h>
#include <unistd.h>

#define POOL_PART_SIZE (2 * WORKLOAD_WRITE_MAX)

/* Noise, then text that holds no NUL, then zeros. */
static uint8_t pool[3 * POOL_PART_SIZE];

static void fill_pool(void)
{
	struct random random = { 1 };

	random_fill(&random, pool, POOL_PART_SIZE);
	for (size_t at = 0; at < POOL_PART_SIZE; at++)
		pool[POOL_PART_SIZE + at] =
			(uint8_t)('a' + (at % 32 < 4 ? pool[at] : at % 32) % 26);
}

static const uint8_t *pool_bytes(struct random *random, size_t start, size_t end, size_t size)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, fill_pool);
	return pool + start + random_below(random, end - start - size);
}

const uint8_t *workload_bytes(struct random *random, size_t size)
{
	return pool_bytes(random, 0, random_one_in(random, 4) ? sizeof(pool) : 2 * POOL_PART_SIZE,
			  size);
}

const uint8_t *workload_noise(struct random *random, size_t size)
{
	return pool_bytes(random, 0, POOL_PART_SIZE, size);
}

struct dice {
	const struct model *model;
	const struct workload *workload;
	uint64_t stale_ino;
	struct random *random;
};

static uint64_t below(const struct dice *dice, uint64_t bound)
{
	return random_below(dice->random, bound);
}

static bool one_in(const struct dice *dice, uint64_t n)
{
	return random_one_in(dice->random, n);
}

static enum request_kind pick_kind(const struct dice *dice)
{
	static const unsigned usual[REQUEST_KINDS] = {
		[REQUEST_MKNOD] = 16,    [REQUEST_MKDIR] = 5,       [REQUEST_SYMLINK] = 2,
		[REQUEST_TMPFILE] = 1,   [REQUEST_LINK] = 4,        [REQUEST_UNLINK] = 8,
		[REQUEST_RMDIR] = 4,     [REQUEST_RENAME] = 12,     [REQUEST_WRITE] = 56,
		[REQUEST_FALLOCATE] = 7, [REQUEST_COPY] = 8,        [REQUEST_SETATTR] = 10,
		[REQUEST_SETXATTR] = 6,  [REQUEST_REMOVEXATTR] = 3, [REQUEST_LOOKUP] = 4,
		[REQUEST_FORGET] = 20,   [REQUEST_GETATTR] = 4,     [REQUEST_READLINK] = 4,
		[REQUEST_READ] = 24,     [REQUEST_SEEK] = 8,        [REQUEST_GETXATTR] = 4,
		[REQUEST_LISTXATTR] = 4, [REQUEST_FSYNC] = 10,      [REQUEST_REWRITE] = 3,
	};
	bool crowded = dice->model->count >= dice->workload->inodes;
	enum request_kind kind = 0;
	unsigned total = 0;

	for (size_t i = 0; i < REQUEST_KINDS; i++)
		total += usual[i];
	for (uint64_t draw = below(dice, total); draw >= usual[kind]; kind++)
		draw -= usual[kind];

	if (crowded && kind <= REQUEST_LINK)
		return kind == REQUEST_MKDIR ? REQUEST_RMDIR : REQUEST_UNLINK;
	if (dice->workload->few_reads && kind > REQUEST_FORGET && kind < REQUEST_REWRITE &&
	    !one_in(dice, 4))
		return REQUEST_WRITE;
	return kind;
}

/* Mostly an inode of the type, if there is one; 0 stands for any. NULL is the stale inode. */
static const struct model_node *pick_node(const struct dice *dice, mode_t type)
{
	const struct model *model = dice->model;
	const struct model_node *node = NULL;

	if (one_in(dice, 100))
		return NULL;

	for (unsigned tries = one_in(dice, 40) ? 1 : 40; tries > 0; tries--) {
		node = model->nodes[below(dice, model->count)];
		if (type == 0 || node_type(node) == type)
			break;
	}
	return node;
}

static uint64_t ino_of(const struct dice *dice, const struct model_node *node)
{
	return node ? node_ino(node) : dice->stale_ino;
}

/* Mostly a name whose inode has the type, or that is free if that is 0. S_IFMT is any type. */
static unsigned pick_name(const struct dice *dice, const struct model_node *directory, mode_t type)
{
	unsigned name = (unsigned)below(dice, MODEL_NAMES);

	if (!directory || one_in(dice, 10))
		return one_in(dice, 10) ? MODEL_NAMES : name;

	for (unsigned tries = 0; tries < MODEL_NAMES; tries++, name = (name + 1) % MODEL_NAMES) {
		uint64_t ino = directory->entries[name];

		if (ino == 0 ? type == 0
			     : type == S_IFMT || type == node_type(model_find(dice->model, ino)))
			break;
	}
	return name;
}

/* Each power of two is about as likely as the next, and so are its close neighbours. */
static uint64_t pick_size(const struct dice *dice, uint64_t max)
{
	uint64_t power = UINT64_C(1) << below(dice, 64 - (unsigned)__builtin_clzll(max));
	uint64_t size = one_in(dice, 3) ? power - 1 + below(dice, 3) : power + below(dice, power);

	return one_in(dice, 6) ? below(dice, max) : MIN(size, max);
}

static uint64_t pick_offset(const struct dice *dice, const struct model_node *file)
{
	const struct stretch *stretch = NULL;
	uint64_t choice = below(dice, 100);

	if (file && file->contents.count > 0)
		stretch = &file->contents.stretches[below(dice, file->contents.count)];

	if (choice < 1)
		return FS_SIZE_MAX - pick_size(dice, dice->workload->write_max);
	if (choice < 4)
		return pick_size(dice, UINT64_C(1) << 50);
	if (choice < 25 && file)
		return node_size(file);
	if (choice < 35 && stretch)
		return one_in(dice, 2) ? stretch->start : stretch_end(stretch);
	if (choice < 80 && stretch)
		return stretch->start + below(dice, stretch->bytes.size);
	return one_in(dice, 2) ? 0 : pick_size(dice, 2 * dice->workload->write_max);
}

static struct timespec pick_time(const struct dice *dice)
{
	struct timespec time = { (time_t)below(dice, UINT64_C(1) << 34) - INT32_MAX, UTIME_NOW };

	if (!one_in(dice, 4))
		time.tv_nsec = (long)below(dice, NS_PER_S);
	return time;
}

static void draw_rename(const struct dice *dice, const struct model_node *directory,
			struct request *request)
{
	const struct model_node *other = one_in(dice, 3) ? directory : pick_node(dice, S_IFDIR);

	request->other_ino = ino_of(dice, other);
	request->other_name = pick_name(dice, other, one_in(dice, 2) ? 0 : S_IFMT);
	if (one_in(dice, 2))
		request->flags = one_in(dice, 8) ? (unsigned)below(dice, 8) : 1U << below(dice, 3);
}

static void draw_for_directory(const struct dice *dice, struct request *request)
{
	static const mode_t types[] = { 0, S_IFCHR, S_IFBLK, S_IFIFO, S_IFSOCK };
	const struct model_node *directory = pick_node(dice, S_IFDIR);
	mode_t wanted = request->kind == REQUEST_RMDIR ? S_IFDIR : S_IFMT;

	request->ino = ino_of(dice, directory);
	request->name = pick_name(dice, directory, request->kind <= REQUEST_LINK ? 0 : wanted);
	request->mode = (mode_t)below(dice, ALLPERMS + 1);

	if (request->kind == REQUEST_MKNOD) {
		request->mode |= one_in(dice, 5) ? types[below(dice, ARRAY_SIZE(types))] : S_IFREG;
		request->offset = below(dice, UINT32_MAX);
	} else if (request->kind == REQUEST_SYMLINK) {
		request->size = pick_size(dice, FS_SYMLINK_MAX + 1);
		request->data =
			pool_bytes(dice->random, POOL_PART_SIZE, 2 * POOL_PART_SIZE, request->size);
	} else if (request->kind == REQUEST_LINK) {
		request->other_ino = ino_of(dice, pick_node(dice, one_in(dice, 4) ? 0 : S_IFREG));
	} else if (request->kind == REQUEST_RENAME) {
		draw_rename(dice, directory, request);
	}
}

static void draw_for_file(const struct dice *dice, struct request *request)
{
	static const unsigned actions[] = { 0, FS_FALLOCATE_PUNCH_HOLE, FS_FALLOCATE_ZERO_RANGE };
	const struct model_node *file = pick_node(dice, S_IFREG);

	request->ino = ino_of(dice, file);
	request->offset = pick_offset(dice, file);
	request->size = pick_size(dice, dice->workload->write_max);

	if (request->kind == REQUEST_WRITE) {
		request->data = workload_bytes(dice->random, request->size);
	} else if (request->kind == REQUEST_FALLOCATE) {
		request->flags = actions[below(dice, ARRAY_SIZE(actions))];
		request->flags |= one_in(dice, 3) ? 0 : FS_FALLOCATE_KEEP_SIZE;
	} else if (request->kind == REQUEST_COPY) {
		file = pick_node(dice, S_IFREG);
		request->other_ino = ino_of(dice, file);
		request->other_offset = pick_offset(dice, file);
		if (one_in(dice, 3))
			request->size = 4 * dice->workload->write_max;
	} else if (request->kind == REQUEST_SEEK) {
		request->flags = one_in(dice, 2) ? SEEK_DATA : SEEK_HOLE;
	}
}

static void draw_setattr(const struct dice *dice, struct request *request)
{
	bool truncates = one_in(dice, 2);
	const struct model_node *node = pick_node(dice, truncates ? S_IFREG : 0);
	struct fs_changes *changes = &request->changes;

	request->ino = ino_of(dice, node);
	changes->set = truncates ? FS_SET_SIZE : 0;
	if (!truncates || one_in(dice, 4))
		changes->set |= (unsigned)below(dice, 2 * FS_SET_CTIME) & ~(unsigned)FS_SET_SIZE;
	changes->mode = (mode_t)below(dice, ALLPERMS + 1);
	changes->uid = (uid_t)pick_size(dice, UINT32_MAX - 1);
	changes->gid = (gid_t)pick_size(dice, UINT32_MAX - 1);
	changes->size = one_in(dice, 50) ? FS_SIZE_MAX + 1 : pick_offset(dice, node);
	changes->atime = pick_time(dice);
	changes->mtime = pick_time(dice);
	changes->ctime = pick_time(dice);
}

static void draw_xattr(const struct dice *dice, struct request *request)
{
	const struct model_node *node = pick_node(dice, 0);

	/* Few inodes take most of them, or an attribute would seldom be met twice. */
	if (one_in(dice, 2))
		node = dice->model->nodes[below(dice, MIN(dice->model->count, 2))];
	request->ino = ino_of(dice, node);
	request->name = one_in(dice, 30) ? MODEL_XATTRS : (unsigned)below(dice, MODEL_XATTRS);
	if (request->kind == REQUEST_REMOVEXATTR)
		return;

	request->size = pick_size(dice, MIN(dice->workload->write_max, FS_XATTR_VALUE_MAX + 1));
	if (request->kind == REQUEST_SETXATTR) {
		request->data = workload_bytes(dice->random, request->size);
		request->flags = one_in(dice, 2) ? (unsigned)below(dice, 3) : 0;
	} else if (one_in(dice, 2)) {
		request->size = one_in(dice, 4) ? 0 : FS_XATTR_VALUE_MAX;
	}
}

static void draw_forget(const struct dice *dice, struct request *request)
{
	const struct model *model = dice->model;
	const struct model_node *node = NULL;

	for (unsigned tries = 0; tries < 8 && (!node || node->holds == 0); tries++)
		node = model->nodes[below(dice, model->count)];
	request->ino = node_ino(node);
	request->size = one_in(dice, 4) ? MIN(node->holds, 1) : node->holds;
	if (request->size == 0)
		request->kind = REQUEST_GETATTR;
}

struct request request_generate(const struct model *model, const struct workload *workload,
				uint64_t stale_ino, struct random *random)
{
	const struct dice dice = { model, workload, stale_ino, random };
	struct request request = { .kind = pick_kind(&dice) };

	switch (request.kind) {
	case REQUEST_WRITE:
	case REQUEST_FALLOCATE:
	case REQUEST_COPY:
	case REQUEST_READ:
	case REQUEST_SEEK:
		draw_for_file(&dice, &request);
		break;
	case REQUEST_SETATTR:
		draw_setattr(&dice, &request);
		break;
	case REQUEST_SETXATTR:
	case REQUEST_REMOVEXATTR:
	case REQUEST_GETXATTR:
	case REQUEST_LISTXATTR:
		draw_xattr(&dice, &request);
		break;
	case REQUEST_FORGET:
		draw_forget(&dice, &request);
		break;
	case REQUEST_REWRITE:
		request.ino = ino_of(&dice, pick_node(&dice, one_in(&dice, 8) ? 0 : S_IFREG));
		break;
	case REQUEST_GETATTR:
	case REQUEST_READLINK:
		request.ino = ino_of(&dice, pick_node(&dice, one_in(&dice, 2) ? S_IFLNK : 0));
		request.size = FS_SYMLINK_MAX + 1;
		break;
	default:
		draw_for_directory(&dice, &request);
	}
	return request;
}
