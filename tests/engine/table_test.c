#include "engine/table_fixture.h"
#include "table/filter.h"

static const struct table_options small_blocks = { LSM_CODEC_LZ4, 256, 10, 4 };

static size_t rows_below(const struct fixture *f, struct slice key)
{
	size_t low = 0, high = f->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (slice_compare(buffer_slice(&f->rows[middle].key), key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Checks where a move landed, and takes up to `steps` more, `forward` in 8 of them forwards. */
static void wander(struct fixture *f, struct cursor *c, int r, size_t at, size_t steps,
		   uint64_t forward)
{
	for (;; steps--) {
		bool ahead = random_below(&f->random, 8) < forward;

		assert_int_equal(r, at < f->count);
		if (r == 0 || steps == 0)
			return;

		for (size_t i = 0; i < f->rows[at].count; i++) {
			assert_entry(&c->entry, &f->rows[at].versions[i]);
			assert_int_equal(c->ops->older(c), i + 1 < f->rows[at].count);
		}
		r = ahead ? c->ops->next(c) : c->ops->prev(c);
		at = ahead ? at + 1 : at - 1;
	}
}

static void compare_with_rows(struct fixture *f, struct table *table, bool streaming)
{
	CLEANUP(buffer_release) struct buffer probe = { 0 };
	struct table_cursor cursor;
	struct cursor *c = &cursor.cursor;

	table_cursor_init(&cursor, table, &(struct table_cursor_options){ .streaming = streaming });
	wander(f, c, c->ops->seek(c, slice_of(NULL, 0)), 0, SIZE_MAX, 8);
	wander(f, c, c->ops->seek_before(c, NULL), f->count - 1, SIZE_MAX, 0);
	for (int i = 0; i < 300; i++) {
		struct table_hit hit;
		struct slice key;
		size_t at;

		random_key(&f->random, &probe);
		key = buffer_slice(&probe);
		at = rows_below(f, key);
		wander(f, c, c->ops->seek(c, key), at, 6, 4);
		wander(f, c, c->ops->seek_before(c, &key), at - 1, 6, 4);
		if (at == f->count || !slice_equal(buffer_slice(&f->rows[at].key), key))
			assert_int_equal(table_get(table, key, filter_hash(key), &hit), 0);
		if (at < f->count && slice_starts_with(buffer_slice(&f->rows[at].key), key))
			assert_true(table_may_hold_prefix(table, key));
	}
	c->ops->release(c);
}

static void equals_a_sorted_array(void **state)
{
	static const size_t block_sizes[] = { 1, 200, 4096, 200000 },
			    keys[] = { 0, 1, 40, 900, 4000 };

	for (uint64_t seed = 0; seed < test_setting("LSM_TABLE_SEEDS", 40); seed++) {
		struct table_options options = { seed % 3, block_sizes[seed % 4], seed % 7 * 4,
						 seed % 6 };
		struct cache *cache = NULL;
		struct cache_stats stats;
		struct table *table;
		struct fixture f;

		fixture_init(&f, seed, keys[seed % 5], seed % 5 == 2 ? 60000 : 40);
		assert_ok(fixture_build(&f, options));
		assert_ok(table_verify(f.file, refuse_problem, NULL));
		if (seed % 4 == 3 || seed >= 10)
			assert_ok(cache_new(seed % 2 ? 64 * MIB : 20 * KIB, &cache));
		assert_ok(table_open(f.file, cache, &table));
		for (size_t i = 0; i < f.count; i++) {
			struct slice key = buffer_slice(&f.rows[i].key);

			assert_ok(get_row(table, &f.rows[i]));
			assert_true(table_may_hold_prefix(
				table, slice_of(key.data, MIN(key.size, i % 8))));
		}
		compare_with_rows(&f, table, seed % 9 < 3);
		table_close(table);
		cache_stats(cache, &stats);
		assert_true(seed % 2 == 0 || stats.bytes == 0);
		cache_free(cache);
		fixture_release(&f);
	}
}

struct sample_sum {
	uint64_t count, weight;
};

static int add_sample(void *context, const struct table_sample *sample)
{
	struct sample_sum *sum = context;

	sum->count++;
	sum->weight += sample->weight;
	return 0;
}

static void describes_its_contents(void **state)
{
	uint64_t entries = 0, deletes = 0, raw_bytes = 0, ref_bytes = 0, position;
	const struct table_summary *summary;
	struct sample_sum sum = { 0 };
	struct table *table;
	struct fixture f;

	fixture_init(&f, 1, 3000, 300);
	assert_ok(fixture_build(&f, small_blocks));
	assert_ok(table_open(f.file, NULL, &table));
	for (const struct row *row = f.rows; row < f.rows + f.count; row++) {
		for (const struct entry *e = row->versions; e < row->versions + row->count; e++) {
			struct ref_reader reader;
			struct span span;

			entries++;
			deletes += e->kind == ENTRY_DELETE;
			raw_bytes += e->key.size + e->value.size;
			if (e->kind != ENTRY_REF)
				continue;

			ref_bytes += 100 + CHECKSUM_SIZE;
			assert_ok(ref_reader_init(&reader, e->value));
			assert_int_equal(ref_reader_next(&reader, &span), 1);
			assert_int_equal(address_list_locate(f.file, NULL, table_addresses(table),
							     span_range(&span), &position),
					 1);
		}
	}
	summary = table_summary(table);
	assert_int_equal(summary->entries, entries);
	assert_int_equal(summary->deletes, deletes);
	assert_int_equal(summary->raw_bytes, raw_bytes);
	assert_int_equal(summary->ref_bytes, ref_bytes);
	assert_int_equal(summary->seq_min, 5);
	assert_int_equal(summary->end.size, f.rows[f.count - 1].key.size + 1);
	assert_int_equal(table_fragments(table)->count, 1);
	assert_int_equal(table_origin(table)->replay_segment, 9);
	assert_int_equal(table_origin(table)->retired[0], 300);

	assert_ok(table_for_each_sample(table, add_sample, &sum));
	assert_in_range(sum.count, 64, 128);
	assert_in_range(sum.weight, (raw_bytes + ref_bytes) * 63 / 64, raw_bytes + ref_bytes);
	table_close(table);
	fixture_release(&f);
}

static void skips_old_blocks_and_streams_in_few_reads(void **state)
{
	struct table_cursor cursor;
	struct cursor *c = &cursor.cursor;
	struct table *table;
	struct fixture f;
	uint64_t reads;

	fixture_init(&f, 2, 3000, 300);
	f.rows[1000].versions[0].seq = 999999;
	assert_ok(fixture_build(&f, (struct table_options){ LSM_CODEC_NONE, 1, 10, 0 }));
	assert_ok(table_open(f.file, NULL, &table));

	reads = memory_storage_calls(f.st, CALL_READ);
	table_cursor_init(&cursor, table, &(struct table_cursor_options){ .newer_than = 999998 });
	assert_int_equal(c->ops->seek(c, slice_of(NULL, 0)), 1);
	assert_int_equal(c->ops->seek(c, buffer_slice(&f.rows[1000].key)), 1);
	assert_int_equal(c->entry.seq, 999999);
	assert_int_equal(c->ops->next(c), 0);
	assert_int_equal(memory_storage_calls(f.st, CALL_READ) - reads, 2);
	c->ops->release(c);

	table_cursor_init(&cursor, table, &(struct table_cursor_options){ .streaming = true });
	wander(&f, c, c->ops->seek(c, slice_of(NULL, 0)), 0, SIZE_MAX, 8);
	assert_true(memory_storage_calls(f.st, CALL_READ) - reads < f.count / 32);
	c->ops->release(c);
	table_close(table);
	fixture_release(&f);
}

static void a_split_get_caches_and_a_cached_get_allocates_nothing(void **state)
{
	struct block_ref needed;
	struct table_hit hit;
	struct cache *cache;
	struct table *table;
	struct fixture f;
	uint8_t stored[4096];
	struct slice key;

	fixture_init(&f, 3, 500, 40);
	key = buffer_slice(&f.rows[200].key);
	assert_ok(fixture_build(&f, small_blocks));
	assert_ok(cache_new(MIB, &cache));
	assert_ok(table_open(f.file, cache, &table));
	assert_int_equal(table_get_begin(table, key, filter_hash(key), &hit, &needed),
			 TABLE_NEEDS_BLOCK);
	assert_ok(store_file_read(table_file(table), needed.offset, stored, needed.size));
	stored[20] ^= 1;
	assert_int_equal(table_get_finish(table, key, filter_hash(key), needed, stored, &hit),
			 -EUCLEAN);
	stored[20] ^= 1;
	assert_int_equal(table_get_finish(table, key, filter_hash(key), needed, stored, &hit), 1);
	block_unref(hit.block);

	alloc_faults_arm(0, true);
	assert_ok(get_row(table, &f.rows[200]));
	assert_int_equal(alloc_faults_disarm(), 0);
	table_close(table);
	cache_free(cache);
	fixture_release(&f);
}

static void filters_turn_away_most_absent_keys_and_prefixes(void **state)
{
	struct cache_stats stats;
	struct cache *cache;
	struct table *table;
	struct fixture f;
	int passed = 0;

	fixture_init(&f, 4, 4000, 40);
	assert_ok(fixture_build(&f, small_blocks));
	assert_ok(cache_new(MIB, &cache));
	assert_ok(table_open(f.file, cache, &table));
	for (unsigned i = 0; i < 10000; i++) {
		uint8_t bytes[] = { 1, 'x', i >> 8, i & 0xff };
		struct slice key = slice_of(bytes, sizeof(bytes));
		struct table_hit hit;

		assert_int_equal(table_get(table, key, filter_hash(key), &hit), 0);
		passed += table_may_hold_prefix(table, key);
	}
	cache_stats(cache, &stats);
	assert_true(passed < 200);
	assert_int_equal(stats.filter_probes, 20000);
	assert_int_equal(stats.filter_negatives, 20000 - 2 * passed);
	table_close(table);
	cache_free(cache);
	fixture_release(&f);
}

static void address_lists_give_positions_across_pages(void **state)
{
	struct address_range ranges[1000], range;
	struct address_reader *reader;
	struct writer *writer;
	struct block_ref top;
	struct fixture f;
	uint64_t position;

	for (uint64_t i = 0; i < 1000; i++)
		ranges[999 - i] = (struct address_range){ 100 + i * 20, 110 + i * 20 };
	assert_int_equal(address_ranges_normalize(ranges, 1000), 1000);
	fixture_init(&f, 0, 0, 1);
	assert_ok(fixture_writer(&f, &writer));
	assert_ok(address_list_write(writer, ranges, 1000, &top));
	assert_ok(writer_finish(writer, &f.file));
	writer_free(writer);

	for (uint64_t i = 0; i < 1000; i++) {
		range = (struct address_range){ 103 + i * 20, 110 + i * 20 };
		assert_int_equal(address_list_locate(f.file, NULL, top, range, &position), 1);
		assert_int_equal(position, i * 10 + 3);
		range.end++;
		assert_int_equal(address_list_locate(f.file, NULL, top, range, &position), 0);
	}
	assert_ok(address_reader_new(f.file, top, ranges[299].end, &reader));
	for (size_t i = 300; i < 1000; i++) {
		assert_int_equal(address_reader_next(reader, &range), 1);
		assert_memory_equal(&range, &ranges[i], sizeof(range));
	}
	assert_int_equal(address_reader_next(reader, &range), 0);
	address_reader_free(reader);
	fixture_release(&f);
}

static void assert_bytes(struct buffer *got, const char *wanted, size_t size)
{
	assert_int_equal(got->size, size);
	assert_memory_equal(got->data, wanted, size);
	buffer_release(got);
}

static void writes_the_stored_forms(void **state)
{
	static const char data[] = "\2\0\0\0"
				   "\4\0"
				   "\2"
				   "\xa5\x52\0\0"
				   "\x09\0\x0e\0"
				   "\0\2ab\x2d\1x\x19y"
				   "\1\1c\x3bz";
	static const char index[] = "\1\0\0\0"
				    "\1\0\0\0"
				    "k"
				    "a\0\0\0\0\0\0\0"
				    "zz\0\0\0\0\0\0"
				    "\6\0\0\0\x09\0\0\0"
				    "\1a\x50\xac\2\7"
				    "\2zz";
	static const char summary[] = "\1a\1b\1\2\4\3\5\6\7";
	struct entry entries[] = {
		{ slice_of("ab", 2), slice_of("x", 1), 5, ENTRY_INLINE },
		{ slice_of("ab", 2), slice_of("y", 1), 3, ENTRY_INLINE },
		{ slice_of("ac", 2), slice_of("z", 1), 7, ENTRY_MERGE },
	};
	struct data_builder data_builder = { 0 };
	struct index_builder index_builder = { 0 };
	uint64_t hash = 1;
	struct buffer out = { 0 };
	char line[64] = { 0 };

	assert_ok(data_builder_add(&data_builder, entries, 2, 0xa7));
	assert_ok(data_builder_add(&data_builder, entries + 2, 1, 0x50));
	data_builder_finish(&data_builder, &out);
	data_builder_release(&data_builder);
	assert_bytes(&out, data, sizeof(data) - 1);

	index_builder_add(&index_builder, slice_of("ka", 2),
			  &(struct index_child){ .block = { 80, 300 }, .seq_max = 7 });
	assert_ok(index_builder_finish(&index_builder, slice_of("kzz", 3), &out));
	index_builder_release(&index_builder);
	assert_bytes(&out, index, sizeof(index) - 1);

	table_summary_encode(
		&(struct table_summary){ slice_of("a", 1), slice_of("b", 1), 1, 2, 4, 3, 5, 6, 7 },
		&out);
	assert_bytes(&out, summary, sizeof(summary) - 1);

	line[316 / 8] = 1 << 316 % 8; /* the top 9 bits of 0x9e3779b1 */
	filter_build(&hash, 1, 1, &out);
	assert_bytes(&out, line, sizeof(line));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(equals_a_sorted_array),
		cmocka_unit_test(describes_its_contents),
		cmocka_unit_test(skips_old_blocks_and_streams_in_few_reads),
		cmocka_unit_test(a_split_get_caches_and_a_cached_get_allocates_nothing),
		cmocka_unit_test(filters_turn_away_most_absent_keys_and_prefixes),
		cmocka_unit_test(address_lists_give_positions_across_pages),
		cmocka_unit_test(writes_the_stored_forms),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
