#include "keys/slot_files.h"

#include "env/whole_file.h"
#include "keys/slot_salvage.h"

/* Far more than a list takes, so that one of a later version is still recognised. */
#define FILE_SIZE_MAX (64 * KIB)

const char *const slot_file_names[SLOT_COPIES] = { "KEYS", "KEYS.copy" };

bool is_slot_file(const char *name)
{
	return strcmp(name, slot_file_names[0]) == 0 || strcmp(name, slot_file_names[1]) == 0;
}

bool is_slot_temporary(const char *name)
{
	for (size_t i = 0; i < SLOT_COPIES; i++) {
		size_t size = strlen(slot_file_names[i]);

		if (strncmp(name, slot_file_names[i], size) == 0 &&
		    strcmp(name + size, REPLACEMENT_SUFFIX) == 0)
			return true;
	}
	return false;
}

static int read_copy(struct lsm_storage *storage, const char *name, struct buffer *bytes,
		     struct slot_list *ret)
{
	int r = whole_file_read(storage, name, FILE_SIZE_MAX, bytes);

	if (r < 0)
		buffer_clear(bytes);
	return r ?: slot_list_decode(buffer_slice(bytes), ret);
}

int slot_files_read(struct lsm_storage *storage, struct slot_files *ret, struct lsm_error *error)
{
	CLEANUP(buffer_release) struct buffer one = { 0 }, other = { 0 };

	*ret = (struct slot_files){ 0 };
	for (size_t i = 0; i < SLOT_COPIES; i++) {
		const char *name = slot_file_names[i];
		int r = read_copy(storage, name, i == 0 ? &one : &other, &ret->copies[i].list);

		if (r == -EPROTONOSUPPORT)
			return error_set(error, r, "%s is of a later format; use a newer release",
					 name);
		if (r < 0 && r != -ENOENT && r != -EUCLEAN && r != -EIO)
			return error_set(error, r, "cannot read %s: %s", name, lsm_strerror(r));
		ret->copies[i].error = r;
	}
	if (!slot_files_newest(ret))
		slot_list_salvage(buffer_slice(&one), buffer_slice(&other), &ret->salvaged);
	return 0;
}

int slot_files_authenticate(struct slot_files *files, const struct lsm_master_key *key)
{
	int r = files->salvaged.generation > 0 ? slot_list_is_authentic(&files->salvaged, key) : 0;

	if (r < 0)
		return r;
	if (r == 0)
		files->salvaged.generation = 0;

	for (struct slot_copy *copy = files->copies; copy < files->copies + SLOT_COPIES; copy++) {
		r = copy->error < 0 ? 1 : slot_list_is_authentic(&copy->list, key);
		if (r < 0)
			return r;
		if (r == 0)
			copy->error = -EUCLEAN;
	}
	return 0;
}

/* The number of the copy that counts, if either does. */
static size_t better_copy(const struct slot_files *files)
{
	const struct slot_copy *copies = files->copies;

	if (copies[0].error < 0 || copies[1].error < 0)
		return copies[0].error < 0;
	return copies[1].list.generation > copies[0].list.generation;
}

const struct slot_list *slot_files_newest(const struct slot_files *files)
{
	const struct slot_copy *copy = &files->copies[better_copy(files)];

	if (copy->error == 0)
		return &copy->list;
	return files->salvaged.generation > 0 ? &files->salvaged : NULL;
}

/* -ENOSPC if there is no such file, or if a backup may share it by a hard link. */
static int open_unshared(struct lsm_storage *storage, const char *name, struct file **ret)
{
	CLEANUP(file_closep) struct file *file = NULL;
	int r = storage_open(storage, name, OPEN_WRITE, &file) ?: file_has_one_name(file);

	if (r <= 0)
		return r == 0 || r == -ENOENT ? -ENOSPC : r;

	*ret = TAKE(file);
	return 0;
}

/* A crash may tear the file, so the other copy is made durable first. */
static int overwrite(struct env *env, size_t number, struct file *file, struct slice bytes)
{
	CLEANUP(file_closep) struct file *other = NULL;
	int r = storage_open(env->storage, slot_file_names[!number], OPEN_READ, &other);

	if (r == 0)
		r = file_sync(other) ?: env_sync_directory(env);
	if (r == 0)
		r = file_write(file, 0, bytes) ?: file_truncate(file, bytes.size);
	return r ?: file_sync(file);
}

/* Keeps a removed slot out of the host's free blocks, where the host writes in place. */
static void blank_out(struct file *file)
{
	static const uint8_t zeros[4 * KIB];
	uint64_t size;

	if (file_size(file, &size) == 0 &&
	    file_write(file, 0, slice_of(zeros, (size_t)MIN(size, sizeof(zeros)))) == 0 &&
	    file_sync(file) < 0)
		return; /* the file has no name any more, so nothing depends on it */
}

static int write_copy(struct env *env, size_t number, struct slice bytes)
{
	CLEANUP(file_closep) struct file *old = NULL;
	const char *name = slot_file_names[number];
	int opened = open_unshared(env->storage, name, &old);
	int r = whole_file_replace(env->storage, env->space, name, bytes);

	/* Even the reserve is gone, but the old file has its blocks. */
	if (r == -ENOSPC)
		return opened ?: overwrite(env, number, old, bytes);

	if (r == 0)
		r = env_sync_directory(env);
	if (r == 0 && opened == 0)
		blank_out(old);
	return r;
}

int slot_files_write(struct env *env, const struct slot_files *before, const struct slot_list *list)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	size_t better = better_copy(before), order[SLOT_COPIES] = { !better, better };
	int r = slot_list_encode(list, &bytes);

	for (size_t i = 0; i < SLOT_COPIES && r == 0; i++)
		if (!slot_copy_holds(&before->copies[order[i]], list))
			r = write_copy(env, order[i], buffer_slice(&bytes));
	return r;
}
