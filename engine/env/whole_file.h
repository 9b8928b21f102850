/* Files that are read and written in one piece. Callers keep two writers off one name. */
#pragma once

#include "base/buffer.h"
#include "env/space.h"

/* Ends the name of a file that is about to replace another. */
#define REPLACEMENT_SUFFIX ".new"

/* 1 with its size, or 0 if there is no such file. */
MUST_CHECK int whole_file_size(struct lsm_storage *storage, const char *name, uint64_t *ret);

/* As storage_remove(), but a file that is absent is no failure. */
MUST_CHECK int whole_file_remove(struct lsm_storage *storage, const char *name);

/* Replaces the contents of `ret`. A file larger than `size_max` is -EUCLEAN. */
MUST_CHECK int whole_file_read(struct lsm_storage *storage, const char *name, uint64_t size_max,
			       struct buffer *ret);

/*
 * Makes a file in place of any of that name, and syncs its bytes but not its name. With
 * `space` it may draw on the reserve, though its bytes are not counted afterwards.
 */
MUST_CHECK int whole_file_write(struct lsm_storage *storage, struct space *space, const char *name,
				struct slice bytes);

/* The same, but a crash leaves either the old file or the new one. */
MUST_CHECK int whole_file_replace(struct lsm_storage *storage, struct space *space,
				  const char *name, struct slice bytes);
