/*
 * Point reads of one tree, in about rising order. Where the keys belong to neighbouring inodes it
 * steps an iterator along, which costs a fraction of a lookup.
 */
#pragma once

#include "core/view.h"

/* Set `view` and perhaps `reads_once`, and zero the rest. */
struct key_reader {
	const struct fs_view *view;
	bool reads_once; /* so a long run of neighbours may bypass the cache */
	struct lsm_iter *iter;
	bool has_key;        /* the iterator stands on one */
	uint64_t last_ino;   /* that was asked for */
	uint64_t run_length; /* neighbours in a row that were asked for since the release */
	struct lsm_value found;
};

/*
 * As fs_view_find(). `ret` is borrowed until the next call. Of a view of the present it may see
 * no more than was there at the first call after a release.
 */
MUST_CHECK int key_reader_find(struct key_reader *reader, struct fs_key key,
			       const struct lsm_value **ret);

/* Lets go of all that holds back reclamation. The reader may be used again. */
void key_reader_release(struct key_reader *reader);
