#include "write/batch.h"

#include "lsm_share.h"

int batch_new(struct env *env, struct lsm_batch **ret)
{
	struct lsm_batch *batch = calloc(1, sizeof(*batch));

	if (!batch)
		return -ENOMEM;

	batch->env = env;
	*ret = batch;
	return 0;
}

void lsm_batch_clear(struct lsm_batch *batch)
{
	while (batch->pin_count > 0)
		read_state_unref(batch->pins[--batch->pin_count]);

	frames_clear(&batch->frames);
	if (batch->body.capacity > KEPT_MEMORY_MAX)
		buffer_release(&batch->body);
	if (batch->encrypted_body.capacity > KEPT_MEMORY_MAX)
		buffer_release(&batch->encrypted_body);
	buffer_clear(&batch->body);
	batch->error = 0;
	batch->op_count = batch->user_bytes = batch->frames_raw_size = 0;
	batch->adds = false;
}

void batch_release(struct lsm_batch *batch)
{
	lsm_batch_clear(batch);
	buffer_release(&batch->body);
	buffer_release(&batch->encrypted_body);
	frames_release(&batch->frames);
	free(batch->pins);
}

void lsm_batch_free(struct lsm_batch *batch)
{
	if (batch)
		batch_release(batch);
	free(batch);
}

size_t lsm_batch_count(const struct lsm_batch *batch)
{
	return (size_t)batch->op_count;
}

int batch_seal(struct lsm_batch *batch, struct log_batch *entry)
{
	return record_seal_body(&entry->record, batch->env->options.key, &batch->frames.nonces,
				slice_of(NULL, 0), &batch->encrypted_body, &entry->body);
}

static bool refuse(struct lsm_batch *batch, int error)
{
	if (batch->error == 0)
		batch->error = error;
	return false;
}

static bool begin_op(struct lsm_batch *batch, enum op_kind kind, unsigned tree, struct slice key,
		     size_t value_size)
{
	uint8_t *at;

	if (batch->error < 0)
		return false;
	if (tree >= batch->env->tree_count)
		return refuse(batch, -EINVAL);
	if (key.size > LSM_KEY_MAX + (size_t)(kind == OP_DELETE_RANGE))
		return refuse(batch, -ENAMETOOLONG);
	if (value_size > (kind == OP_MERGE ? LSM_INLINE_MAX : LSM_VALUE_MAX))
		return refuse(batch, -EFBIG);
	if (MAX(batch->user_bytes, batch->body.size + batch->frames.padding_size) + key.size +
		    value_size >
	    LSM_BATCH_MAX)
		return refuse(batch, -E2BIG);

	/* One reservation covers all of a small operation. */
	if (!buffer_reserve(&batch->body, 32 + key.size + (kind == OP_FRAMES ? 0 : value_size)))
		return refuse(batch, -ENOMEM);

	at = buffer_extend(&batch->body, 2);
	if (at) {
		at[0] = (uint8_t)kind;
		at[1] = (uint8_t)tree;
	}
	encode_bytes(&batch->body, key);
	batch->op_count++;
	batch->user_bytes += key.size + value_size;
	batch->adds |= kind != OP_DELETE && kind != OP_DELETE_RANGE;
	return true;
}

static void add_op(struct lsm_batch *batch, enum op_kind kind, unsigned tree, struct slice key,
		   struct slice value)
{
	if (begin_op(batch, kind, tree, key, value.size) && kind != OP_DELETE)
		encode_bytes(&batch->body, value);
}

static bool begin_frames(struct lsm_batch *batch, unsigned tree, struct slice key, size_t size)
{
	if (!begin_op(batch, OP_FRAMES, tree, key, size))
		return false;

	batch->frames_raw_size += size;
	encode_varint(&batch->body, size);
	return true;
}

void batch_put_compressed(struct lsm_batch *batch, unsigned tree, struct slice key,
			  const struct span *frame, const uint8_t *stored)
{
	if (begin_frames(batch, tree, key, frame->raw_size))
		batch->error = frames_add_compressed(&batch->frames, batch->env, frame, stored,
						     &batch->body);
}

/* An empty value has no frames, and stays inline. */
static void put_frames(struct lsm_batch *batch, unsigned tree, struct slice key, struct slice value,
		       unsigned flags)
{
	if (value.size == 0)
		add_op(batch, OP_INLINE, tree, key, value);
	else if (begin_frames(batch, tree, key, value.size))
		batch->error = frames_add(&batch->frames, batch->env, value, flags, &batch->body);
}

static void put(struct lsm_batch *batch, unsigned tree, struct slice key, struct slice value,
		unsigned flags)
{
	if (tree >= batch->env->tree_count ||
	    value.size <= batch->env->trees[tree].inline_threshold)
		add_op(batch, OP_INLINE, tree, key, value);
	else
		put_frames(batch, tree, key, value, flags);
}

void lsm_batch_put(struct lsm_batch *batch, unsigned tree, const void *key, size_t key_size,
		   const void *value, size_t value_size)
{
	put(batch, tree, slice_of(key, key_size), slice_of(value, value_size), 0);
}

void lsm_batch_put_borrowed(struct lsm_batch *batch, unsigned tree, const void *key,
			    size_t key_size, const void *value, size_t value_size)
{
	put(batch, tree, slice_of(key, key_size), slice_of(value, value_size), FRAMES_BORROWED);
}

void lsm_batch_put_shareable(struct lsm_batch *batch, unsigned tree, const void *key,
			     size_t key_size, const void *value, size_t value_size)
{
	put_frames(batch, tree, slice_of(key, key_size), slice_of(value, value_size),
		   FRAMES_BORROWED);
}

void lsm_batch_put_raw(struct lsm_batch *batch, unsigned tree, const void *key, size_t key_size,
		       const void *value, size_t value_size)
{
	put_frames(batch, tree, slice_of(key, key_size), slice_of(value, value_size),
		   FRAMES_BORROWED | FRAMES_RAW);
}

static int pin(struct lsm_batch *batch, struct read_state *read_state)
{
	if (read_state->env != batch->env)
		return -EINVAL;
	if (batch->pin_count > 0 && batch->pins[batch->pin_count - 1] == read_state)
		return 0;
	if (ARRAY_RESERVE(batch->pins, batch->pin_capacity, batch->pin_count + 1) < 0)
		return -ENOMEM;

	batch->pins[batch->pin_count++] = read_state_ref(read_state);
	return 0;
}

void lsm_batch_put_part(struct lsm_batch *batch, unsigned tree, const void *key, size_t key_size,
			const struct lsm_value *value, size_t offset, size_t size)
{
	CLEANUP(buffer_release) struct buffer ref = { 0 };
	int r;

	if (offset > value->size || size > value->size - offset) {
		refuse(batch, -EINVAL);
		return;
	}
	if (size == 0 || value->internal.ref_size == 0) {
		lsm_batch_put(batch, tree, key, key_size,
			      size > 0 ? (const uint8_t *)value->data + offset : NULL, size);
		return;
	}

	r = pin(batch, value->internal.view);
	if (r == 0)
		r = ref_cut(slice_of(value->internal.ref, value->internal.ref_size), offset, size,
			    &ref);
	if (r < 0)
		refuse(batch, r);
	else
		add_op(batch, OP_SHARE, tree, slice_of(key, key_size), buffer_slice(&ref));
}

void lsm_batch_merge(struct lsm_batch *batch, unsigned tree, const void *key, size_t key_size,
		     const void *operand, size_t operand_size)
{
	if (tree < batch->env->tree_count && !batch->env->trees[tree].merge)
		refuse(batch, -EINVAL);
	add_op(batch, OP_MERGE, tree, slice_of(key, key_size), slice_of(operand, operand_size));
}

void lsm_batch_delete(struct lsm_batch *batch, unsigned tree, const void *key, size_t key_size)
{
	add_op(batch, OP_DELETE, tree, slice_of(key, key_size), slice_of(NULL, 0));
}

void lsm_batch_delete_range(struct lsm_batch *batch, unsigned tree, const void *start,
			    size_t start_size, const void *end, size_t end_size)
{
	struct slice first = slice_of(start, start_size), limit = slice_of(end, end_size);

	/* One byte more than a key, so that a range can end just after the longest. */
	if (MAX(start_size, end_size) > LSM_KEY_MAX + 1)
		refuse(batch, -ENAMETOOLONG);
	else if (slice_compare(first, limit) < 0)
		add_op(batch, OP_DELETE_RANGE, tree, first, limit);
}
