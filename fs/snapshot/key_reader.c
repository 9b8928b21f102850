#include "snapshot/key_reader.h"

#include "base/codec.h"

/* An inode has about three keys, and a seek costs about as much as a dozen steps. */
#define NEIGHBOUR_INODES_MAX 4
#define STEPS_MAX 12
/* An iterator that bypasses the cache reads far ahead, which only a long run repays. */
#define LONG_RUN_MIN 128

static bool bypasses_cache(const struct key_reader *reader)
{
	return reader->reads_once && reader->run_length >= LONG_RUN_MIN;
}

static void close_iter(struct key_reader *reader)
{
	if (reader->iter)
		lsm_iter_free(TAKE(reader->iter));
	reader->has_key = false;
}

static void extend_run(struct key_reader *reader, bool is_near)
{
	bool has_bypassed = bypasses_cache(reader);

	reader->run_length = is_near ? reader->run_length + 1 : 0;
	if (bypasses_cache(reader) != has_bypassed)
		close_iter(reader);
}

static int compare_with(const struct key_reader *reader, const struct fs_key *key)
{
	struct slice at;

	at.data = lsm_iter_key(reader->iter, &at.size);
	return slice_compare(at, slice_of(key->bytes, key->size));
}

static bool step_to(struct key_reader *reader, const struct fs_key *key)
{
	for (unsigned steps = 0; reader->has_key && steps < STEPS_MAX; steps++) {
		reader->has_key = lsm_iter_next(reader->iter) > 0;
		if (reader->has_key && compare_with(reader, key) >= 0)
			return compare_with(reader, key) == 0;
	}
	return false;
}

static bool seek(struct key_reader *reader, const struct fs_key *key)
{
	const struct lsm_iter_options options = { .snapshot = reader->view->snapshot,
						  .bypass_cache = bypasses_cache(reader) };

	reader->has_key = (reader->iter || lsm_iter_new(reader->view->db, key->tree, &options,
							&reader->iter) == 0) &&
			  lsm_iter_seek(reader->iter, key->bytes, key->size) > 0;
	return reader->has_key && compare_with(reader, key) == 0;
}

int key_reader_find(struct key_reader *reader, struct fs_key key, const struct lsm_value **ret)
{
	uint64_t ino = load_be64(key.bytes);
	bool is_near = ino - reader->last_ino <= NEIGHBOUR_INODES_MAX;

	reader->last_ino = ino;
	lsm_value_release(&reader->found);
	extend_run(reader, is_near);
	if (is_near && (step_to(reader, &key) || seek(reader, &key))) {
		*ret = lsm_iter_value(reader->iter);
		return 1;
	}

	/* Whatever has stopped the iterator, this gives the verdict. */
	reader->has_key = false;
	*ret = &reader->found;
	return fs_view_find(reader->view, key, &reader->found);
}

void key_reader_release(struct key_reader *reader)
{
	close_iter(reader);
	lsm_value_release(&reader->found);
	reader->run_length = 0;
}
