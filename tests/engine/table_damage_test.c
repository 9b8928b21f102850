#include "engine/table_fixture.h"
#include "format/checksum_private.h"
#include "table/table_layout.h"

#define ROWS_MAX 128

static const struct table_options row_blocks = { LSM_CODEC_LZ4, 1, 10, 2 };

/* How often each row was met, or lay in a range that was reported. */
struct census {
	const struct fixture *f;
	unsigned met[ROWS_MAX];
};

static int count_damage(void *context, const struct table_damage *damage)
{
	struct census *census = context;
	uint64_t seq_max = 0;

	for (size_t i = 0; i < census->f->count; i++) {
		const struct entry *newest = census->f->rows[i].versions;

		if (slice_compare(damage->start, newest->key) <= 0 &&
		    slice_compare(newest->key, damage->end) < 0) {
			census->met[i]++;
			seq_max = MAX(seq_max, newest->seq);
		}
	}
	assert_int_equal(damage->seq_max, seq_max);
	return 0;
}

/* Every row must be either read or reported, once. Returns how many were read. */
static size_t take_census(const struct fixture *f, struct table *table, bool forward,
			  bool streaming)
{
	struct census census = { .f = f };
	struct table_cursor_options options = { streaming, 0, count_damage, &census };
	struct table_cursor cursor;
	struct cursor *c = &cursor.cursor;
	size_t read = 0, at = forward ? 0 : f->count - 1;
	int r;

	table_cursor_init(&cursor, table, &options);
	r = forward ? c->ops->seek(c, slice_of(NULL, 0)) : c->ops->seek_before(c, NULL);
	for (; r > 0; r = forward ? c->ops->next(c) : c->ops->prev(c), read++) {
		while (at < f->count && census.met[at] > 0)
			at = forward ? at + 1 : at - 1;
		assert_true(at < f->count);
		assert_entry(&c->entry, f->rows[at].versions);
		census.met[at]++;
	}
	assert_ok(r);
	c->ops->release(c);
	for (size_t i = 0; i < f->count; i++)
		assert_int_equal(census.met[i], 1);
	return read;
}

struct findings {
	size_t count;
	uint64_t offset;
	const char *phrase;
};

static int note_problem(void *context, const struct table_problem *problem)
{
	struct findings *findings = context;

	*findings = (struct findings){ findings->count + 1, problem->offset, problem->phrase };
	assert_int_equal(problem->has_range, strcmp(problem->part, "data block") == 0 ||
						     strcmp(problem->part, "index partition") == 0);
	return 0;
}

static void every_flipped_byte_is_found_and_misleads_no_reader(void **state)
{
	struct fixture f;

	fixture_init(&f, 1, 90, 60);
	assert_true(f.count > 64); /* two partitions */
	assert_ok(fixture_build(&f, row_blocks));
	for (uint64_t offset = 0; offset < store_file_size(f.file); offset++) {
		CLEANUP(table_closep) struct table *table = NULL;
		uint8_t mask = 1U << offset % 8;
		struct findings findings = { 0 };
		size_t got = 0;

		assert_ok(memory_storage_flip(f.st, TABLE_NAME, offset, mask));
		assert_int_equal(table_verify(f.file, note_problem, &findings), 1);
		assert_int_equal(findings.count, 1);
		assert_true(findings.offset <= offset);
		if (table_open(f.file, NULL, &table) == 0) {
			for (size_t i = 0; i < f.count; i++)
				got += get_row(table, &f.rows[i]) == 0;
			assert_int_equal(take_census(&f, table, offset % 2, offset % 4 < 2), got);
		}
		assert_ok(memory_storage_flip(f.st, TABLE_NAME, offset, mask));
	}
	fixture_release(&f);
}

static void fail_reads_over(void *context, const struct memory_call *call,
			    struct memory_outcome *outcome)
{
	if (call->kind == CALL_READ && *(uint64_t *)context - call->offset < call->size)
		outcome->error = -EIO;
}

static void an_unreadable_spot_costs_a_stream_one_block(void **state)
{
	uint64_t spot = 1000;
	struct table *table;
	struct fixture f;

	fixture_init(&f, 2, 90, 60);
	assert_ok(fixture_build(&f, row_blocks));
	assert_ok(table_open(f.file, NULL, &table));
	memory_storage_set_hook(f.st, fail_reads_over, &spot);
	assert_int_equal(take_census(&f, table, true, true), f.count - 1);
	table_close(table);
	fixture_release(&f);
}

struct layout {
	struct table_extent extents[ROWS_MAX];
	size_t count, gaps;
	uint64_t end;
};

static int note_extent(void *context, const struct table_extent *extent)
{
	struct layout *layout = context;

	assert_int_equal(extent->offset, layout->end);
	assert_true(layout->count < ROWS_MAX);
	layout->end += extent->size;
	layout->gaps += !extent->intact;
	layout->extents[layout->count++] = *extent;
	return 0;
}

static struct layout layout_of(const struct fixture *f)
{
	struct layout layout = { .end = FILE_HEADER_SIZE };

	assert_ok(table_for_each_extent(f->file, note_extent, &layout));
	assert_int_equal(layout.end + FOOTER_SIZE, store_file_size(f->file));
	return layout;
}

static void the_layout_is_found_again_after_damage(void **state)
{
	struct layout whole, damaged;
	struct fixture f;

	fixture_init(&f, 3, 90, 60);
	assert_ok(fixture_build(&f, row_blocks));
	whole = layout_of(&f);
	assert_int_equal(whole.gaps, 0);
	assert_ok(memory_storage_flip(f.st, TABLE_NAME, whole.extents[5].offset + 2, 0x10));
	assert_ok(memory_storage_flip(f.st, TABLE_NAME, whole.end - 1, 1));
	damaged = layout_of(&f);
	assert_int_equal(damaged.count, whole.count);
	assert_int_equal(damaged.gaps, 2);
	fixture_release(&f);
}

/* Flips a bit of a block and mends its checksum, as a bug in a writer would. */
static void forge(struct fixture *f, const struct table_extent *block, uint64_t offset)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	uint64_t salt = file_id_salt(&store_file_identity(f->file)->id), change;
	struct slice covered;

	assert_ok(memory_storage_flip(f->st, TABLE_NAME, offset, 1U << offset % 8));
	assert_ok(memory_storage_get(f->st, TABLE_NAME, &bytes));
	covered = slice_of(bytes.data + block->offset, block->size - CHECKSUM_SIZE);
	change = checksum_of(covered, salt, block->offset) ^ load_le64(covered.data + covered.size);
	for (unsigned i = 0; i < CHECKSUM_SIZE; i++)
		assert_ok(memory_storage_flip(f->st, TABLE_NAME, block->offset + covered.size + i,
					      (uint8_t)(change >> 8 * i)));
}

/* Uses every reader, and returns the first failure. */
static int exercise(struct fixture *f, struct cache *cache)
{
	CLEANUP(table_closep) struct table *table = NULL;
	int r = table_open(f->file, cache, &table);

	for (size_t i = 0; r >= 0 && i < f->count; i++) {
		struct slice key = buffer_slice(&f->rows[i].key);
		struct table_cursor cursor;
		struct table_hit hit;

		table_may_hold_prefix(table, key);
		r = table_get(table, key, filter_hash(key), &hit);
		if (r > 0)
			block_unref(hit.block);

		table_cursor_init(&cursor, table,
				  &(struct table_cursor_options){ .streaming = i % 2 });
		if (r >= 0)
			r = cursor.cursor.ops->seek(&cursor.cursor, key);
		if (r > 0)
			r = cursor.cursor.ops->prev(&cursor.cursor);
		cursor.cursor.ops->release(&cursor.cursor);
	}
	return MIN(r, 0);
}

static void sound_checksums_do_not_hide_wrong_contents(void **state)
{
	static const char *const phrases[] = {
		"has versions out of order",
		"has keys out of order",
		"does not match its bounds",
		"has a key that its hash index lacks",
		"is indexed under a wrong sequence number",
		"lacks a key",
		"does not match the entries",
		"is malformed",
		"has a summary that does not match the contents",
	};
	unsigned seen = 0;
	struct layout layout;
	struct fixture f;

	fixture_init(&f, 4, 24, 8);
	assert_ok(fixture_build(&f, (struct table_options){ LSM_CODEC_NONE, 300, 10, 2 }));
	layout = layout_of(&f);
	for (const struct table_extent *e = layout.extents; e < layout.extents + layout.count;
	     e++) {
		for (uint64_t at = e->offset; at < e->offset + e->size - CHECKSUM_SIZE; at++) {
			struct findings findings = { .phrase = "" };

			forge(&f, e, at);
			assert_in_range(table_verify(f.file, note_problem, &findings), 0, 1);
			if (exercise(&f, NULL) < 0)
				assert_true(findings.count > 0);
			for (size_t i = 0; i < ARRAY_SIZE(phrases); i++)
				seen |= (unsigned)(strcmp(phrases[i], findings.phrase) == 0) << i;
			forge(&f, e, at);
		}
	}
	assert_int_equal(seen, (1U << ARRAY_SIZE(phrases)) - 1);
	fixture_release(&f);
}

static void survives_each_failed_allocation(void **state)
{
	uint64_t failed = 1;

	for (uint64_t after = 0; failed > 0; after++) {
		struct cache *cache = NULL;
		struct fixture f;
		int r;

		fixture_init(&f, 5, 30, 60);
		alloc_faults_arm(after, false);
		r = fixture_build(&f, (struct table_options){ LSM_CODEC_LZ4, 300, 10, 2 });
		if (r == 0)
			r = cache_new(MIB, &cache);
		if (r == 0)
			r = exercise(&f, cache);
		if (r == 0)
			r = table_verify(f.file, refuse_problem, NULL);
		failed = alloc_faults_disarm();
		assert_true(r == 0 || (r == -ENOMEM && failed > 0));
		cache_free(cache);
		fixture_release(&f);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_flipped_byte_is_found_and_misleads_no_reader),
		cmocka_unit_test(an_unreadable_spot_costs_a_stream_one_block),
		cmocka_unit_test(the_layout_is_found_again_after_damage),
		cmocka_unit_test(sound_checksums_do_not_hide_wrong_contents),
		cmocka_unit_test(survives_each_failed_allocation),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
