/* Reads the bytes of values that were found. */
#include "log/gather.h"
#include "read/resolver.h"

struct lsm_gather {
	struct env *env;
	struct gather gather;
};

void lsm_value_release(struct lsm_value *value)
{
	if (value->internal.block)
		block_unref(value->internal.block);
	if (value->internal.view)
		read_state_unref(value->internal.view);
	free(value->internal.heap);
	*value = (struct lsm_value){ 0 };
}

static int add_part(struct gather *gather, const struct lsm_value *value, size_t offset,
		    size_t size, void *buffer)
{
	const struct read_state *read_state = value->internal.view;

	if (offset > value->size || size > value->size - offset)
		return -EINVAL;
	if (size == 0)
		return 0;

	if (value->data) {
		memcpy(buffer, (const uint8_t *)value->data + offset, size);
		return 0;
	}
	if (!read_state)
		return -EINVAL;

	gather->storage = read_state->env->storage;
	return gather_add_ref(gather, read_state->values, value_ref_of(value), offset, size,
			      buffer);
}

int lsm_value_read(const struct lsm_value *value, size_t offset, size_t size, void *buffer)
{
	CLEANUP(gather_release) struct gather gather = { 0 };
	int r = add_part(&gather, value, offset, size, buffer);

	return r < 0 ? r : gather_run(&gather);
}

int value_load(struct lsm_value *value)
{
	CLEANUP(freep) void *bytes = NULL;
	int r;

	if (value->data)
		return 0;

	bytes = malloc(value->size);
	r = bytes ? lsm_value_read(value, 0, value->size, bytes) : -ENOMEM;
	if (r == 0)
		value->data = value->internal.heap = TAKE(bytes);
	return r;
}

static int gather_whole(struct lsm_value *values, const int *results, size_t count)
{
	CLEANUP(gather_release) struct gather gather = { 0 };
	int r = 0;

	for (size_t i = 0; i < count && r == 0; i++) {
		struct lsm_value *value = &values[i];

		if (results[i] <= 0 || value->data)
			continue;

		value->internal.heap = malloc(value->size);
		r = value->internal.heap
			    ? add_part(&gather, value, 0, value->size, value->internal.heap)
			    : -ENOMEM;
	}
	return r < 0 ? r : gather_run(&gather);
}

void values_load(struct lsm_value *values, int *results, size_t count)
{
	bool gathered = gather_whole(values, results, count) == 0;

	for (size_t i = 0; i < count; i++) {
		struct lsm_value *value = &values[i];

		if (results[i] <= 0 || value->data)
			continue;

		/* Only a read of its own can tell which value was at fault. */
		if (gathered)
			value->data = value->internal.heap;
		else
			free(TAKE(value->internal.heap));
		results[i] = value_deliver(value, value);
	}
}

uint64_t lsm_value_stored_size(const struct lsm_value *value)
{
	uint64_t size;

	if (value->internal.ref_size == 0 || ref_stored_size(value_ref_of(value), &size) < 0)
		return value->size;
	return size;
}

int read_gather_new(struct env *env, struct lsm_gather **ret)
{
	struct lsm_gather *gather = calloc(1, sizeof(*gather));

	if (!gather)
		return -ENOMEM;

	gather->env = env;
	*ret = gather;
	return 0;
}

void lsm_gather_free(struct lsm_gather *gather)
{
	if (gather)
		gather_release(&gather->gather);
	free(gather);
}

int lsm_gather_add(struct lsm_gather *gather, const struct lsm_value *value, size_t offset,
		   size_t size, void *buffer)
{
	const struct read_state *read_state = value->internal.view;

	if (read_state && read_state->env != gather->env)
		return -EINVAL;
	return add_part(&gather->gather, value, offset, size, buffer);
}

int lsm_gather_run(struct lsm_gather *gather)
{
	gather->gather.drop_behind = env_drops_behind(gather->env);
	return gather_run(&gather->gather);
}
