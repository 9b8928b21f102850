#include "read/resolver.h"

static int add64(void *context, const void *older, size_t older_size, const void *newer,
		 size_t newer_size, void *result)
{
	size_t size = MAX(older_size, newer_size);

	for (size_t at = 0; at < size; at += 8) {
		uint8_t a[8] = { 0 }, b[8] = { 0 };

		if (at < older_size)
			memcpy(a, (const uint8_t *)older + at, MIN(older_size - at, 8));
		if (at < newer_size)
			memcpy(b, (const uint8_t *)newer + at, MIN(newer_size - at, 8));
		if (at + 8 > LSM_INLINE_MAX)
			return -EFBIG;
		store_le64((uint8_t *)result + at, load_le64(a) + load_le64(b));
	}
	return (int)((size + 7) / 8 * 8);
}

const struct lsm_merge_operator lsm_merge_add64 = { .name = "add64", .merge = add64 };

void resolver_release(struct resolver *resolver)
{
	if (resolver->merged.data)
		buffer_release(&resolver->merged);
	free(resolver->scratch);
}

int merge_into(const struct lsm_merge_operator *merge, struct slice older, struct buffer *newer,
	       uint8_t **scratch)
{
	int size;

	if (!merge)
		return -ENOTSUP;
	if (!*scratch && !(*scratch = malloc(LSM_INLINE_MAX)))
		return -ENOMEM;

	size = merge->merge(merge->context, older.data, older.size, newer->data, newer->size,
			    *scratch);
	if (size < 0)
		return size;
	if ((size_t)size > LSM_INLINE_MAX)
		return -EFBIG;
	return buffer_assign(newer, slice_of(*scratch, (size_t)size));
}

static int value_of(struct read_state *read_state, const struct entry *entry, struct lsm_value *ret)
{
	struct ref_reader reader;
	int r;

	if (entry->kind != ENTRY_REF) {
		*ret = (struct lsm_value){ entry->value.data ?: (const uint8_t *)"",
					   entry->value.size, .internal.view = read_state };
		return 0;
	}

	r = ref_reader_init(&reader, entry->value);
	if (r == 0)
		*ret = (struct lsm_value){
			.size = (size_t)reader.size,
			.internal = { .ref = entry->value.data,
				      .ref_size = entry->value.size,
				      .view = read_state },
		};
	return r;
}

int resolver_merge(struct resolver *resolver, const struct entry *entry)
{
	struct lsm_value older = { 0 };
	int r;

	if (entry->kind == ENTRY_DELETE)
		return 1;
	if (!resolver->merging) {
		resolver->merging = true;
		return buffer_assign(&resolver->merged, entry->value);
	}

	r = value_of(resolver->read_state, entry, &older);
	if (r == 0)
		r = value_load(&older);
	if (r < 0)
		return r;

	r = merge_into(resolver->read_state->env->trees[resolver->tree].merge,
		       slice_of(older.data, older.size), &resolver->merged, &resolver->scratch);
	free(older.internal.heap);
	return r < 0 ? r : entry->kind != ENTRY_MERGE;
}

int resolver_finish(struct resolver *resolver, const struct entry *last, struct lsm_value *ret)
{
	struct entry merged = { .kind = ENTRY_INLINE, .value = buffer_slice(&resolver->merged) };
	int r;

	if (resolver->merging)
		last = &merged;
	if (!last || last->kind == ENTRY_DELETE)
		return 0;

	r = value_of(resolver->read_state, last, ret);
	return r < 0 ? r : 1;
}
