/* A table of seeded contents in memory, beside the sorted array that it must equal. */
#pragma once

#include "support/alloc_faults.h"
#include "support/random.h"
#include "support/storage/memory.h"
#include "support/test.h"
#include "table/table_builder.h"
#include "table/table_verify.h"

#define TABLE_NAME (file_name_of(FILE_TABLE, 1).text)

struct row {
	struct buffer key, values[3];
	struct entry versions[3];
	size_t count;
};

struct fixture {
	struct lsm_storage *st;
	struct space *space;
	struct file_set *set;
	struct store_file *file;
	struct random random;
	struct row *rows;
	size_t count;
};

/* Few letters and a long common run, so that keys share prefixes and begin one another. */
static inline void random_key(struct random *random, struct buffer *key)
{
	static const uint8_t letters[] = { 0, 1, 'a', 0xff };

	buffer_clear(key);
	for (uint64_t size = random_below(random, 12); size > 0; size--) {
		encode_u8(key, letters[random_below(random, 4)]);
		if (key->size == 2 && key->data[1] == 'a')
			buffer_printf(key, "%0*d", key->data[0] == 1 ? 150 : 12, 0);
	}
}

static inline int compare_rows(const void *a, const void *b)
{
	const struct row *x = a, *y = b;

	return slice_compare(buffer_slice(&x->key), buffer_slice(&y->key));
}

static inline void fill_row(struct random *random, struct row *row, size_t value_max)
{
	uint64_t seq = 1000 + random_below(random, 100000);

	row->count = 1 + random_below(random, 3);
	for (size_t i = 0; i < row->count; i++, seq -= 1 + random_below(random, 100)) {
		enum entry_kind kind = (enum entry_kind)random_below(random, 4);
		struct buffer *value = &row->values[i];

		if (kind == ENTRY_REF) {
			struct span span = { .raw_size = 100, .length = 100 };

			span.address = address_of(3, 54 * random_below(random, 20000));
			encode_varint(value, span.length);
			span_encode(&span, value);
		} else if (kind != ENTRY_DELETE) {
			buffer_printf(value, "%*d", (int)random_below(random, value_max), (int)seq);
		}
		row->versions[i] =
			(struct entry){ buffer_slice(&row->key), buffer_slice(value), seq, kind };
	}
}

static inline void fixture_init(struct fixture *f, uint64_t seed, size_t keys, size_t value_max)
{
	*f = (struct fixture){ .random = { seed }, .rows = calloc(keys + 1, sizeof(*f->rows)) };
	assert_non_null(f->rows);
	assert_ok(memory_storage_new(&f->st));
	memory_storage_set_guard(f->st, alloc_faults_pause, alloc_faults_resume);
	assert_ok(space_new(f->st, 0, &f->space));
	assert_ok(file_set_new(f->st, f->space, 4, &f->set));

	for (size_t i = 0; i < keys; i++)
		random_key(&f->random, &f->rows[i].key);
	qsort(f->rows, keys, sizeof(*f->rows), compare_rows);
	for (size_t i = 0; i < keys; i++) {
		if (f->count > 0 && compare_rows(&f->rows[f->count - 1], &f->rows[i]) == 0) {
			buffer_release(&f->rows[i].key);
		} else {
			f->rows[f->count].key = f->rows[i].key;
			fill_row(&f->random, &f->rows[f->count++], value_max);
		}
	}
}

static inline int fixture_writer(struct fixture *f, struct writer **ret)
{
	struct file_header header = { .kind = FILE_TABLE, .number = 1, .id = { { 42 } } };

	return writer_new(f->set, &header, NULL, ret);
}

/* Besides the rows, the table holds a delete of ["b", "c") at 5. */
static inline int fixture_build(struct fixture *f, struct table_options options)
{
	static const uint64_t numbers[] = { 5, 300 };
	struct fragment fragment = { slice_of_string("b"), slice_of_string("c"), 0, numbers, 1 };
	struct table_origin origin = { 2, 9, numbers, 2, numbers + 1, 1 };
	CLEANUP(writer_freep) struct writer *writer = NULL;
	CLEANUP(table_builder_freep) struct table_builder *builder = NULL;
	struct table_summary summary;
	int r = fixture_writer(f, &writer);

	if (r == 0)
		r = table_builder_new(writer, &options, &builder);
	for (size_t i = 0; r == 0 && i < f->count; i++)
		r = table_builder_add(builder, f->rows[i].versions, f->rows[i].count);
	if (r == 0)
		r = table_builder_add_fragment(builder, &fragment);
	if (r == 0)
		r = table_builder_finish(builder, &origin, &summary);
	return r < 0 ? r : writer_finish(writer, &f->file);
}

static inline void fixture_release(struct fixture *f)
{
	for (size_t i = 0; i < f->count; i++) {
		buffer_release(&f->rows[i].key);
		for (size_t j = 0; j < ARRAY_SIZE(f->rows[i].values); j++)
			buffer_release(&f->rows[i].values[j]);
	}
	free(f->rows);
	store_file_unrefp(&f->file);
	file_set_free(f->set);
	space_free(f->space);
	storage_free(f->st);
}

static inline void assert_entry(const struct entry *got, const struct entry *wanted)
{
	assert_true(slice_equal(got->key, wanted->key));
	assert_true(slice_equal(got->value, wanted->value));
	assert_int_equal(got->seq, wanted->seq);
	assert_int_equal(got->kind, wanted->kind);
}

/* The row must be found whole, unless the get fails. */
static inline int get_row(struct table *table, const struct row *row)
{
	struct slice key = buffer_slice(&row->key);
	struct table_hit hit;
	int r = table_get(table, key, filter_hash(key), &hit);

	if (r < 0)
		return r;

	assert_int_equal(r, 1);
	for (size_t i = 0; i < row->count; i++) {
		assert_entry(&hit.entry, &row->versions[i]);
		assert_int_equal(table_hit_older(&hit), i + 1 < row->count);
	}
	block_unref(hit.block);
	return 0;
}

static inline int refuse_problem(void *context, const struct table_problem *problem)
{
	print_error("%s %s\n", problem->part, problem->phrase);
	return -EINVAL;
}
