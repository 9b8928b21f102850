#include "directory/replace.h"

#include "directory/sectors.h"
#include "format/envelope.h"
#include "format/seal.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define DRAFT_PREFIX "draft."
#define TRIES 12
/* The longest first pause after a collision. It doubles, up to a second in all. */
#define PAUSE_US 250U
#define COMPARED_SIZE_MAX GIB

struct draft {
	struct lsm_storage *directory; /* NULL while there is nothing to remove */
	struct file *file;
	uint64_t number;
	char name[sizeof(DRAFT_PREFIX) + 16];
};

bool is_draft(const char *name)
{
	return strncmp(name, DRAFT_PREFIX, strlen(DRAFT_PREFIX)) == 0 &&
	       strspn(name + strlen(DRAFT_PREFIX), "0123456789abcdef") == 16 &&
	       !name[strlen(DRAFT_PREFIX) + 16];
}

static int draft_begin(struct draft *draft, struct lsm_storage *directory)
{
	int r;

	if (getentropy(&draft->number, sizeof(draft->number)) < 0)
		return -errno;

	snprintf(draft->name, sizeof(draft->name), DRAFT_PREFIX "%016" PRIx64, draft->number);
	r = storage_open(directory, draft->name, OPEN_CREATE, &draft->file);
	if (r == 0)
		draft->directory = directory;
	return r;
}

/* One that stays even so goes at the next turn. */
static void draft_discard(struct draft *draft)
{
	if (draft->file)
		file_close(TAKE(draft->file));
	if (draft->directory && storage_remove(draft->directory, draft->name) == 0)
		draft->directory = NULL;
}

/* Linux's FAT fills the new name's entry only when it writes the file's own metadata. */
static int sync_renamed(struct lsm_storage *directory, const char *name)
{
	CLEANUP(file_closep) struct file *file = NULL;
	int r = storage_open(directory, name, OPEN_WRITE, &file) ?: file_sync(file);

	return r ?: storage_sync(directory);
}

/* -EAGAIN, after a pause, if another writer has removed the draft; NFS says so by ESTALE. */
static int draft_finish(struct draft *draft, const char *name, struct slice bytes, unsigned tries)
{
	struct lsm_storage *directory = draft->directory;
	int r = file_write(draft->file, 0, bytes) ?: file_sync(draft->file);

	file_drop_cache(draft->file, 0);
	file_close(TAKE(draft->file));
	if (r == 0)
		r = storage_rename(directory, draft->name, name);
	if (r == -ENOENT || r == -ESTALE) {
		usleep((useconds_t)(draft->number % (PAUSE_US << tries)));
		return -EAGAIN;
	}
	if (r != 0)
		return r;

	draft->directory = NULL;
	return sync_renamed(directory, name);
}

int replace_at_once(struct lsm_storage *directory, const char *name, struct slice bytes)
{
	int r = -EAGAIN;

	for (unsigned tries = 0; tries < TRIES && r == -EAGAIN; tries++) {
		CLEANUP(draft_discard) struct draft draft = { 0 };

		r = draft_begin(&draft, directory) ?: draft_finish(&draft, name, bytes, tries);
	}
	return r;
}

/* ---- Reading ---- */

struct lsm_object_tag tag_of(struct slice bytes)
{
	struct lsm_object_tag tag;

	snprintf(tag.text, sizeof(tag.text), "%016" PRIx64 "-%zx", seal_whole(bytes), bytes.size);
	return tag;
}

static int read_file(struct lsm_storage *directory, const char *name, size_t size_max,
		     struct buffer *ret)
{
	CLEANUP(file_closep) struct file *file = NULL;
	uint64_t size = 0;
	int r = storage_open(directory, name, OPEN_READ, &file) ?: file_size(file, &size);

	if (r != 0)
		return r;
	if (size > size_max)
		return -EFBIG;

	/* Not buffer_extend(), which would round a segment up to twice its size. */
	buffer_release(ret);
	*ret = (struct buffer){ .data = malloc((size_t)size + 1), .capacity = (size_t)size + 1 };
	if (!ret->data)
		return -ENOMEM;

	ret->size = (size_t)size;
	/* Whoever tests a file wants the disk's word. Followers poll the head, so that may be
	 * cached. */
	if (strcmp(name, HEAD_FILE) != 0)
		file_drop_cache(file, 0);
	return read_past_bad_sectors(directory, file, 0, ret->data, ret->size);
}

/* As against a failure that may pass, after which the copy could be the older of the two. */
static bool is_verdict(int r)
{
	return r == 0 || r == -ENOENT || r == -EFBIG || r == -EUCLEAN;
}

int read_current(struct lsm_storage *directory, const char *name, size_t size_max,
		 struct buffer *ret)
{
	CLEANUP(buffer_release) struct buffer copy = { 0 };
	int r = read_file(directory, name, size_max, ret), copied;

	if (strcmp(name, HEAD_FILE) != 0 || !is_verdict(r) ||
	    (r == 0 && envelope_is_intact(buffer_slice(ret))))
		return r;

	copied = read_file(directory, HEAD_COPY_FILE, size_max, &copy);
	if (!is_verdict(copied))
		return copied;
	if (copied != 0 || (r == 0 && !envelope_is_intact(buffer_slice(&copy))))
		return r;
	return buffer_assign(ret, buffer_slice(&copy));
}

/* ---- Taking turns ---- */

struct rivals {
	const struct draft *own;
	struct buffer names; /* each ends in a NUL */
};

static int note_rival(void *context, const char *name)
{
	struct rivals *rivals = context;

	if (is_draft(name) && strcmp(name, rivals->own->name) != 0)
		buffer_append(&rivals->names, slice_of(name, strlen(name) + 1));
	return buffer_status(&rivals->names);
}

/* Once it succeeds, either `draft` is gone or nobody else has renamed one since. */
static int take_turn(struct draft *draft, struct lsm_storage *directory)
{
	struct rivals rivals = { .own = draft };
	int r = draft_begin(draft, directory) ?: storage_list(directory, note_rival, &rivals);

	for (size_t at = 0; r == 0 && at < rivals.names.size; at += sizeof(draft->name)) {
		r = storage_remove(directory, (const char *)rivals.names.data + at);
		if (r == -ENOENT)
			r = 0;
	}
	buffer_release(&rivals.names);
	/* A writer that died may have left its rename unsynced, and this one builds on it. */
	return r ?: storage_sync(directory);
}

static int test_condition(struct lsm_storage *directory, const char *name,
			  const struct lsm_object_put *put)
{
	CLEANUP(buffer_release) struct buffer current = { 0 };
	int r;

	if (put->condition == LSM_PUT_ALWAYS)
		return 0;

	r = read_current(directory, name, COMPARED_SIZE_MAX, &current);
	if (r == -ENOENT)
		return put->condition == LSM_PUT_IF_ABSENT ? 0 : -EEXIST;
	if (r != 0)
		return r;
	return put->condition == LSM_PUT_IF_MATCH &&
			       strcmp(tag_of(buffer_slice(&current)).text, put->tag.text) == 0
		       ? 0
		       : -EEXIST;
}

/* 1 with the head in `ret` if that is whole and its copy is not the same, else 0. */
static int find_uncopied_head(struct lsm_storage *directory, struct buffer *ret)
{
	CLEANUP(buffer_release) struct buffer copy = { 0 };
	int r = read_file(directory, HEAD_FILE, COMPARED_SIZE_MAX, ret);

	if (r != 0 || !envelope_is_intact(buffer_slice(ret)))
		return is_verdict(r) ? 0 : r;

	r = read_file(directory, HEAD_COPY_FILE, ret->size, &copy);
	if (!is_verdict(r))
		return r;
	return r != 0 || !slice_equal(buffer_slice(&copy), buffer_slice(ret));
}

int head_needs_copying(struct lsm_storage *directory)
{
	CLEANUP(buffer_release) struct buffer head = { 0 };
	int r = find_uncopied_head(directory, &head);

	return r != 0 ? r : !envelope_is_intact(buffer_slice(&head));
}

/* A turn renames one file: the head's copy whenever that is behind, and else that of `put`. */
static int play_turn(struct lsm_storage *directory, const char *name,
		     const struct lsm_object_put *put, unsigned tries, bool *landed)
{
	CLEANUP(draft_discard) struct draft draft = { 0 };
	CLEANUP(buffer_release) struct buffer head = { 0 };
	bool is_head = strcmp(name, HEAD_FILE) == 0;
	int r = take_turn(&draft, directory);

	if (r == 0 && is_head)
		r = find_uncopied_head(directory, &head);
	if (r > 0)
		return draft_finish(&draft, HEAD_COPY_FILE, buffer_slice(&head), tries)
			       ?: (*landed ? 0 : -EAGAIN);
	/* Readers would take the copy, whose objects the caller is about to give up. */
	if (r == 0 && *landed && envelope_is_intact(slice_of(put->data, put->size)) &&
	    !envelope_is_intact(buffer_slice(&head)))
		return -EIO;
	if (r < 0 || *landed)
		return r;

	r = test_condition(directory, name, put)
		    ?: draft_finish(&draft, name, slice_of(put->data, put->size), tries);
	*landed = r == 0;
	return r ?: (is_head ? -EAGAIN : 0);
}

int replace_in_turn(struct lsm_storage *directory, const char *name,
		    const struct lsm_object_put *put)
{
	bool landed = false;
	/* A writer that is bound to lose need not get in the way of the others. */
	int r = test_condition(directory, name, put) ?: -EAGAIN;

	for (unsigned tries = 0; tries < TRIES && r == -EAGAIN; tries++)
		r = play_turn(directory, name, put, tries, &landed);
	/* Then the writer that was in the way makes the copy. */
	return landed && r == -EAGAIN ? 0 : r;
}
