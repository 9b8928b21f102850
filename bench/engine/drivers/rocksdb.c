/* RocksDB 7.8 or later, through its C interface, tuned for point reads as its guides advise. */
#include "driver.h"
#include "measure.h"
#include "workloads.h"

#include <rocksdb/c.h>

#include <stdio.h>

#define TEXT(slice) (const char *)(slice).data, (slice).size

struct store {
	rocksdb_options_t *options;
	rocksdb_optimistictransactiondb_t *transactional; /* or NULL */
	rocksdb_t *db;
	rocksdb_column_family_handle_t *trees[TREES_MAX];
	int tree_count;
};

struct session {
	struct store *store;
	rocksdb_readoptions_t *reading;
	rocksdb_writeoptions_t *writing;
	rocksdb_writebatch_t *batch;
	rocksdb_optimistictransaction_options_t *isolation;
	rocksdb_transaction_t *transaction; /* kept for reuse */
	const rocksdb_snapshot_t *snapshot; /* while it is open */
	bool writes;
};

static void check(const char *error)
{
	if (error)
		fail("%s", error);
}

static void print_version(void)
{
	puts(PEER_VERSION);
}

static void set_table_options(rocksdb_options_t *options, const struct settings *settings)
{
	rocksdb_block_based_table_options_t *table = rocksdb_block_based_options_create();
#if ROCKSDB_9_OR_LATER
	/* Only the LRU cache favours indexes and filters over data. */
	rocksdb_cache_t *cache =
		settings->small_cache ? rocksdb_cache_create_lru(settings->cache_size)
				      : rocksdb_cache_create_hyper_clock(settings->cache_size, 0);
#else
	rocksdb_cache_t *cache = rocksdb_cache_create_lru(settings->cache_size);
#endif

	rocksdb_block_based_options_set_block_cache(table, cache);
	rocksdb_block_based_options_set_block_size(table, BLOCK_SIZE);
	rocksdb_block_based_options_set_filter_policy(
		table, rocksdb_filterpolicy_create_bloom_full(BLOOM_BITS));
	rocksdb_block_based_options_set_data_block_index_type(
		table, rocksdb_block_based_table_data_block_index_type_binary_search_and_hash);

	/* Otherwise it keeps whole indexes and filters beside the cache, which is faster. */
	if (settings->small_cache) {
		rocksdb_block_based_options_set_cache_index_and_filter_blocks(table, true);
		rocksdb_block_based_options_set_pin_top_level_index_and_filter(table, true);
		rocksdb_block_based_options_set_partition_filters(table, true);
		rocksdb_block_based_options_set_index_type(
			table, rocksdb_block_based_table_index_type_two_level_index_search);
	}
	rocksdb_options_set_block_based_table_factory(options, table);
	rocksdb_block_based_options_destroy(table);
	rocksdb_cache_destroy(cache);
}

/* As OptimizeForPointLookup() has it. Older C interfaces can say so only in a string. */
static rocksdb_options_t *options_with_memtable_filter(void)
{
	rocksdb_options_t *defaults = rocksdb_options_create(), *options = rocksdb_options_create();
	char *error = NULL;

	rocksdb_get_options_from_string(
		defaults, "memtable_whole_key_filtering=true;memtable_prefix_bloom_size_ratio=0.02",
		options, &error);
	check(error);
	rocksdb_options_destroy(defaults);
	return options;
}

static rocksdb_options_t *make_options(const struct settings *settings)
{
	static const int codecs[] = { rocksdb_no_compression, rocksdb_lz4_compression,
				      rocksdb_zstd_compression };
	rocksdb_options_t *options =
		settings->reads ? options_with_memtable_filter() : rocksdb_options_create();

	rocksdb_options_set_create_if_missing(options, true);
	rocksdb_options_set_create_missing_column_families(options, true);
	rocksdb_options_set_compression(options, codecs[settings->codec]);
	rocksdb_options_set_write_buffer_size(options, settings->memtable_size / settings->trees);
	rocksdb_options_set_max_write_buffer_number(options, 3);
	rocksdb_options_set_target_file_size_base(options, settings->memtable_size);
	rocksdb_options_set_max_bytes_for_level_base(options, 4 * settings->memtable_size);
	rocksdb_options_set_level_compaction_dynamic_level_bytes(options, !settings->tiered);
	rocksdb_options_set_compaction_style(options, settings->tiered
							      ? rocksdb_universal_compaction
							      : rocksdb_level_compaction);
	rocksdb_options_set_max_background_flushes(options, 1);
	rocksdb_options_set_max_background_compactions(options, (int)settings->compaction_threads);
	rocksdb_options_set_bytes_per_sync(options, MIB);
	set_table_options(options, settings);

	if (settings->value_size >= LARGE_VALUE_SIZE) {
		rocksdb_options_set_enable_blob_files(options, true);
		rocksdb_options_set_min_blob_size(options, LARGE_VALUE_SIZE);
		rocksdb_options_set_blob_compression_type(options, codecs[settings->codec]);
	}
	if (settings->background_rate > 0) {
		rocksdb_ratelimiter_t *limiter =
			rocksdb_ratelimiter_create((int64_t)settings->background_rate, 100000, 10);

		rocksdb_options_set_ratelimiter(options, limiter);
		rocksdb_ratelimiter_destroy(limiter);
	}
	if (settings->statistics)
		rocksdb_options_enable_statistics(options);
	return options;
}

static struct store *open_store(const struct settings *settings)
{
	static const char *const names[TREES_MAX] = { "default", "1", "2", "3" };
	struct store *store = allocate(sizeof(*store));
	const rocksdb_options_t *options[TREES_MAX];
	char *error = NULL;

	store->options = make_options(settings);
	store->tree_count = (int)settings->trees;
	for (size_t i = 0; i < TREES_MAX; i++)
		options[i] = store->options;

	if (settings->transactions)
		store->transactional = rocksdb_optimistictransactiondb_open_column_families(
			store->options, settings->path, store->tree_count, names, options,
			store->trees, &error);
	else
		store->db = rocksdb_open_column_families(store->options, settings->path,
							 store->tree_count, names, options,
							 store->trees, &error);
	check(error);
	if (store->transactional)
		store->db = rocksdb_optimistictransactiondb_get_base_db(store->transactional);
	return store;
}

static void close_store(struct store *store)
{
	for (int i = 0; i < store->tree_count; i++)
		rocksdb_column_family_handle_destroy(store->trees[i]);
	if (store->transactional) {
		rocksdb_optimistictransactiondb_close_base_db(store->db);
		rocksdb_optimistictransactiondb_close(store->transactional);
	} else {
		rocksdb_close(store->db);
	}
	rocksdb_options_destroy(store->options);
	free(store);
}

static struct session *attach(struct store *store, enum durability durability)
{
	struct session *session = allocate(sizeof(*session));

	session->store = store;
	session->reading = rocksdb_readoptions_create();
	session->writing = rocksdb_writeoptions_create();
	session->batch = rocksdb_writebatch_create();
	session->isolation = rocksdb_optimistictransaction_options_create();
	rocksdb_writeoptions_set_sync(session->writing, durability == DURABILITY_SYNC);
	rocksdb_optimistictransaction_options_set_set_snapshot(session->isolation, true);
	return session;
}

static void detach(struct session *session)
{
	if (session->transaction)
		rocksdb_transaction_destroy(session->transaction);
	rocksdb_optimistictransaction_options_destroy(session->isolation);
	rocksdb_writebatch_destroy(session->batch);
	rocksdb_writeoptions_destroy(session->writing);
	rocksdb_readoptions_destroy(session->reading);
	free(session);
}

static void put(struct session *session, unsigned tree, struct slice key, struct slice value)
{
	struct store *store = session->store;
	char *error = NULL;

	if (session->snapshot)
		rocksdb_transaction_put(session->transaction, TEXT(key), TEXT(value), &error);
	else
		rocksdb_put_cf(store->db, session->writing, store->trees[tree], TEXT(key),
			       TEXT(value), &error);
	check(error);
}

static void put_batch(struct session *session, const struct slice *keys, const struct slice *values,
		      size_t count)
{
	char *error = NULL;

	for (size_t i = 0; i < count; i++)
		rocksdb_writebatch_put(session->batch, TEXT(keys[i]), TEXT(values[i]));
	rocksdb_write(session->store->db, session->writing, session->batch, &error);
	check(error);
	rocksdb_writebatch_clear(session->batch);
}

static void delete_range(struct session *session, unsigned tree, struct slice start,
			 struct slice end)
{
	char *error = NULL;

	rocksdb_delete_range_cf(session->store->db, session->writing, session->store->trees[tree],
				TEXT(start), TEXT(end), &error);
	check(error);
}

static size_t consume(rocksdb_pinnableslice_t *value, const char *error)
{
	size_t size = 0;

	check(error);
	if (value) {
		rocksdb_pinnableslice_value(value, &size);
		rocksdb_pinnableslice_destroy(value);
	}
	return size;
}

static size_t get(struct session *session, struct slice key)
{
	rocksdb_pinnableslice_t *value;
	char *error = NULL;

	if (session->snapshot)
		value = rocksdb_transaction_get_pinned(session->transaction, session->reading,
						       TEXT(key), &error);
	else
		value = rocksdb_get_pinned(session->store->db, session->reading, TEXT(key), &error);
	return consume(value, error);
}

static size_t multi_get(struct session *session, const struct slice *keys, size_t count)
{
	/* On the stack gcc wants them cleared, which would be charged to RocksDB. */
	static _Thread_local const char *texts[BATCH_MAX];
	static _Thread_local size_t sizes[BATCH_MAX];
	rocksdb_pinnableslice_t *values[BATCH_MAX];
	size_t bytes = 0;
	char *errors[BATCH_MAX];

	for (size_t i = 0; i < count; i++) {
		texts[i] = (const char *)keys[i].data;
		sizes[i] = keys[i].size;
	}
#if ROCKSDB_9_OR_LATER
	rocksdb_readoptions_set_async_io(session->reading, true);
#endif
	rocksdb_batched_multi_get_cf(session->store->db, session->reading, session->store->trees[0],
				     count, texts, sizes, values, errors, false);
	for (size_t i = 0; i < count; i++)
		bytes += consume(values[i], errors[i]);
	return bytes;
}

static size_t scan(struct session *session, struct slice start, size_t count)
{
	rocksdb_iterator_t *iter =
		session->snapshot ? rocksdb_transaction_create_iterator(session->transaction,
									session->reading)
				  : rocksdb_create_iterator(session->store->db, session->reading);
	size_t bytes = 0, size;
	char *error = NULL;

	for (rocksdb_iter_seek(iter, TEXT(start)); rocksdb_iter_valid(iter);
	     rocksdb_iter_next(iter)) {
		rocksdb_iter_value(iter, &size);
		bytes += size;
		if (--count == 0)
			break;
	}
	rocksdb_iter_get_error(iter, &error);
	check(error);
	rocksdb_iter_destroy(iter);
	return bytes;
}

static void begin(struct session *session, bool writes)
{
	session->transaction =
		rocksdb_optimistictransaction_begin(session->store->transactional, session->writing,
						    session->isolation, session->transaction);
	session->snapshot = rocksdb_transaction_get_snapshot(session->transaction);
	session->writes = writes;
	rocksdb_readoptions_set_snapshot(session->reading, session->snapshot);
}

static bool commit(struct session *session)
{
	char *error = NULL;

	/* Committing would put an empty batch in the log. */
	if (session->writes)
		rocksdb_transaction_commit(session->transaction, &error);
	else
		rocksdb_transaction_rollback(session->transaction, &error);
	rocksdb_free((void *)TAKE(session->snapshot));
	if (!error)
		return true;

	if (!strstr(error, "Resource busy") && !strstr(error, "Try again"))
		fail("%s", error);
	rocksdb_free(error);
	return false;
}

static void sync_store(struct session *session)
{
	char *error = NULL;

	rocksdb_flush_wal(session->store->db, true, &error);
	check(error);
}

static uint64_t property(struct store *store, int tree, const char *name)
{
	char *text = rocksdb_property_value_cf(store->db, store->trees[tree], name);
	uint64_t value;

	if (!text)
		fail("there is no property %s", name);
	value = strtoull(text, NULL, 10);
	rocksdb_free(text);
	return value;
}

static void flush(struct store *store)
{
	rocksdb_flushoptions_t *options = rocksdb_flushoptions_create();
	char *error = NULL;

	for (int tree = 0; tree < store->tree_count; tree++) {
		rocksdb_flush_cf(store->db, options, store->trees[tree], &error);
		check(error);
	}
	rocksdb_flushoptions_destroy(options);
}

static void drain(struct store *store)
{
	flush(store);

	/* Universal compaction can stay "pending" with nothing to pick, so go by what runs. */
	for (int quiet_ms = 0; quiet_ms < 20; sleep_ms(1))
		quiet_ms = property(store, 0, "rocksdb.num-running-compactions") ? 0 : quiet_ms + 1;
}

static void compact(struct store *store)
{
	rocksdb_compact_range(store->db, NULL, 0, NULL, 0);
}

static uint64_t level0_tables(struct store *store)
{
	return property(store, 0, "rocksdb.num-files-at-level0");
}

static uint64_t compaction_bytes(struct store *store)
{
	static const char label[] = "rocksdb.compact.write.bytes COUNT : ";
	char *text = rocksdb_options_statistics_get_string(store->options);
	const char *line = text ? strstr(text, label) : NULL;
	uint64_t bytes;

	if (!line)
		fail("the statistics do not say what compaction wrote");
	bytes = strtoull(line + strlen(label), NULL, 10);
	rocksdb_free(text);
	return bytes;
}

const struct driver driver = {
	.print_version = print_version,
	.open = open_store,
	.close = close_store,
	.attach = attach,
	.detach = detach,
	.put = put,
	.put_batch = put_batch,
	.delete_range = delete_range,
	.get = get,
	.multi_get = multi_get,
	.scan = scan,
	.begin = begin,
	.commit = commit,
	.sync = sync_store,
	.flush = flush,
	.drain = drain,
	.compact = compact,
	.level0_tables = level0_tables,
	.compaction_bytes = compaction_bytes,
};
