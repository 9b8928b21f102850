/* LevelDB. It has one tree, one codec (Snappy), and no transactions or range deletes. */
#include "driver.h"
#include "measure.h"

#include <leveldb/c.h>

#include <stdio.h>

#define TEXT(slice) (const char *)(slice).data, (slice).size
#define QUIET_MS 50

struct store {
	leveldb_t *db;
	leveldb_cache_t *cache;
	leveldb_filterpolicy_t *filter;
};

struct session {
	leveldb_t *db;
	leveldb_readoptions_t *reading;
	leveldb_writeoptions_t *writing;
	leveldb_writebatch_t *batch;
};

static void check(const char *error)
{
	if (error)
		fail("%s", error);
}

static void print_version(void)
{
	printf("%d.%d\n", leveldb_major_version(), leveldb_minor_version());
}

static struct store *open_store(const struct settings *settings)
{
	leveldb_options_t *options = leveldb_options_create();
	struct store *store = allocate(sizeof(*store));
	char *error = NULL;

	store->cache = leveldb_cache_create_lru(settings->cache_size);
	store->filter = leveldb_filterpolicy_create_bloom(BLOOM_BITS);
	leveldb_options_set_create_if_missing(options, true);
	leveldb_options_set_cache(options, store->cache);
	leveldb_options_set_filter_policy(options, store->filter);
	leveldb_options_set_block_size(options, BLOCK_SIZE);
	leveldb_options_set_write_buffer_size(options, settings->memtable_size);
	leveldb_options_set_max_file_size(options, settings->memtable_size / 4);
	leveldb_options_set_compression(options, settings->codec == CODEC_NONE
							 ? leveldb_no_compression
							 : leveldb_snappy_compression);
	store->db = leveldb_open(options, settings->path, &error);
	check(error);
	leveldb_options_destroy(options);
	return store;
}

static void close_store(struct store *store)
{
	leveldb_close(store->db);
	leveldb_filterpolicy_destroy(store->filter);
	leveldb_cache_destroy(store->cache);
	free(store);
}

static struct session *attach(struct store *store, enum durability durability)
{
	struct session *session = allocate(sizeof(*session));

	*session = (struct session){ store->db, leveldb_readoptions_create(),
				     leveldb_writeoptions_create(), leveldb_writebatch_create() };
	leveldb_readoptions_set_verify_checksums(session->reading, true);
	leveldb_writeoptions_set_sync(session->writing, durability == DURABILITY_SYNC);
	return session;
}

static void detach(struct session *session)
{
	leveldb_writebatch_destroy(session->batch);
	leveldb_writeoptions_destroy(session->writing);
	leveldb_readoptions_destroy(session->reading);
	free(session);
}

static void put(struct session *session, unsigned tree, struct slice key, struct slice value)
{
	char *error = NULL;

	leveldb_put(session->db, session->writing, TEXT(key), TEXT(value), &error);
	check(error);
}

static void put_batch(struct session *session, const struct slice *keys, const struct slice *values,
		      size_t count)
{
	char *error = NULL;

	for (size_t i = 0; i < count; i++)
		leveldb_writebatch_put(session->batch, TEXT(keys[i]), TEXT(values[i]));
	leveldb_write(session->db, session->writing, session->batch, &error);
	check(error);
	leveldb_writebatch_clear(session->batch);
}

static size_t get(struct session *session, struct slice key)
{
	char *error = NULL;
	size_t size = 0;

	leveldb_free(leveldb_get(session->db, session->reading, TEXT(key), &size, &error));
	check(error);
	return size;
}

static size_t scan(struct session *session, struct slice start, size_t count)
{
	leveldb_iterator_t *iter = leveldb_create_iterator(session->db, session->reading);
	size_t bytes = 0, size;
	char *error = NULL;

	for (leveldb_iter_seek(iter, TEXT(start)); leveldb_iter_valid(iter);
	     leveldb_iter_next(iter)) {
		leveldb_iter_value(iter, &size);
		bytes += size;
		if (--count == 0)
			break;
	}
	leveldb_iter_get_error(iter, &error);
	check(error);
	leveldb_iter_destroy(iter);
	return bytes;
}

/* Its only barrier is a synced write. */
static void sync_store(struct session *session)
{
	leveldb_writeoptions_t *options = leveldb_writeoptions_create();
	char *error = NULL;

	leveldb_writeoptions_set_sync(options, true);
	leveldb_write(session->db, options, session->batch, &error);
	check(error);
	leveldb_writeoptions_destroy(options);
}

/* Compacting a range without keys only flushes. It cannot be asked whether it is busy. */
static void drain(struct store *store)
{
	uint64_t written;

	leveldb_compact_range(store->db, "", 0, "", 0);
	do {
		written = usage_now().written_bytes;
		sleep_ms(QUIET_MS);
	} while (usage_now().written_bytes != written);
}

static void compact(struct store *store)
{
	leveldb_compact_range(store->db, NULL, 0, NULL, 0);
}

const struct driver driver = {
	.print_version = print_version,
	.open = open_store,
	.close = close_store,
	.attach = attach,
	.detach = detach,
	.put = put,
	.put_batch = put_batch,
	.get = get,
	.scan = scan,
	.sync = sync_store,
	.drain = drain,
	.compact = compact,
};
