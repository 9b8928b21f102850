/* SQLite: one table without row ids, a write-ahead log, and a connection for each thread. */
#include "driver.h"

#include <sqlite3.h>

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#define BUSY_TIMEOUT_MS 600000

enum statement {
	PUT,
	GET,
	SCAN,
	BEGIN_READING,
	BEGIN_WRITING,
	COMMIT,
	STATEMENT_COUNT
};

static const char *const statement_texts[STATEMENT_COUNT] = {
	[PUT] = "INSERT OR REPLACE INTO pairs VALUES (?, ?)",
	[GET] = "SELECT value FROM pairs WHERE key = ?",
	[SCAN] = "SELECT value FROM pairs WHERE key >= ? ORDER BY key",
	[BEGIN_READING] = "BEGIN",
	[BEGIN_WRITING] = "BEGIN IMMEDIATE",
	[COMMIT] = "COMMIT",
};

struct store {
	char path[PATH_MAX];
	uint64_t cache_share; /* of one connection */
};

struct session {
	sqlite3 *db;
	sqlite3_stmt *statements[STATEMENT_COUNT];
};

static int check(struct session *session, int r)
{
	if (r != SQLITE_OK && r != SQLITE_ROW && r != SQLITE_DONE)
		fail("%s", sqlite3_errmsg(session->db));
	return r;
}

static void print_version(void)
{
	puts(sqlite3_libversion());
}

static struct store *open_store(const struct settings *settings)
{
	struct store *store = allocate(sizeof(*store));

	snprintf(store->path, sizeof(store->path), "%s/pairs.db", settings->path);
	store->cache_share = settings->cache_size / settings->threads;
	return store;
}

static void close_store(struct store *store)
{
	free(store);
}

static struct session *attach(struct store *store, enum durability durability)
{
	struct session *session = allocate(sizeof(*session));
	char setup[512];

	/* Mapping the file lets a new connection start warm, as the others' shared caches do. */
	snprintf(
		setup, sizeof(setup),
		"PRAGMA journal_mode = WAL; PRAGMA synchronous = %s; PRAGMA cache_size = -%" PRIu64
		";"
		"PRAGMA mmap_size = %" PRIu64 ";"
		"CREATE TABLE IF NOT EXISTS pairs (key BLOB PRIMARY KEY, value BLOB) WITHOUT ROWID",
		durability == DURABILITY_SYNC ? "FULL" : "NORMAL", store->cache_share / KIB,
		64 * GIB);

	check(session,
	      sqlite3_open_v2(store->path, &session->db,
			      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX,
			      NULL));
	check(session, sqlite3_busy_timeout(session->db, BUSY_TIMEOUT_MS));
	check(session, sqlite3_exec(session->db, setup, NULL, NULL, NULL));
	for (size_t i = 0; i < STATEMENT_COUNT; i++)
		check(session, sqlite3_prepare_v2(session->db, statement_texts[i], -1,
						  &session->statements[i], NULL));
	return session;
}

static void detach(struct session *session)
{
	for (size_t i = 0; i < STATEMENT_COUNT; i++)
		sqlite3_finalize(session->statements[i]);
	check(session, sqlite3_close(session->db));
	free(session);
}

static void bind(struct session *session, enum statement which, int position, struct slice bytes)
{
	check(session, sqlite3_bind_blob64(session->statements[which], position, bytes.data,
					   bytes.size, SQLITE_STATIC));
}

/* Returns the size of the values in at most `count` rows. */
static size_t run(struct session *session, enum statement which, size_t count)
{
	sqlite3_stmt *statement = session->statements[which];
	size_t bytes = 0;

	for (; count > 0 && check(session, sqlite3_step(statement)) == SQLITE_ROW; count--)
		if (sqlite3_column_blob(statement, 0))
			bytes += (size_t)sqlite3_column_bytes(statement, 0);
	check(session, sqlite3_reset(statement));
	return bytes;
}

static void begin(struct session *session, bool writes)
{
	run(session, writes ? BEGIN_WRITING : BEGIN_READING, 1);
}

static bool commit(struct session *session)
{
	run(session, COMMIT, 1);
	return true;
}

static void put(struct session *session, unsigned tree, struct slice key, struct slice value)
{
	bind(session, PUT, 1, key);
	bind(session, PUT, 2, value);
	run(session, PUT, 1);
}

static void put_batch(struct session *session, const struct slice *keys, const struct slice *values,
		      size_t count)
{
	begin(session, true);
	for (size_t i = 0; i < count; i++)
		put(session, 0, keys[i], values[i]);
	commit(session);
}

static size_t get(struct session *session, struct slice key)
{
	bind(session, GET, 1, key);
	return run(session, GET, 1);
}

static size_t scan(struct session *session, struct slice start, size_t count)
{
	bind(session, SCAN, 1, start);
	return run(session, SCAN, count);
}

/* A checkpoint is its only way to sync the log on demand. */
static void sync_store(struct session *session)
{
	check(session, sqlite3_exec(session->db, "PRAGMA wal_checkpoint(FULL)", NULL, NULL, NULL));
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
	.begin = begin,
	.commit = commit,
	.sync = sync_store,
};
