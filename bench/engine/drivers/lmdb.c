/* LMDB. It has no cache of its own, no compression and no checksums. */
#include "driver.h"

#include <lmdb.h>

#include <stdio.h>

#define MAP_SIZE (256 * GIB)

struct store {
	MDB_env *env;
	MDB_dbi tree;
};

struct session {
	struct store *store;
	MDB_txn *reader; /* reset while not in use */
	MDB_txn *open;   /* the reader, a writer or NULL */
};

static bool found(int r)
{
	if (r != 0 && r != MDB_NOTFOUND)
		fail("%s", mdb_strerror(r));
	return r == 0;
}

static void check(int r)
{
	if (!found(r))
		fail("%s", mdb_strerror(r));
}

static MDB_val value_of(struct slice bytes)
{
	return (MDB_val){ bytes.size, (void *)bytes.data };
}

static void print_version(void)
{
	int major, minor, patch;

	mdb_version(&major, &minor, &patch);
	printf("%d.%d.%d\n", major, minor, patch);
}

static struct store *open_store(const struct settings *settings)
{
	struct store *store = allocate(sizeof(*store));
	MDB_txn *txn;

	check(mdb_env_create(&store->env));
	check(mdb_env_set_mapsize(store->env, MAP_SIZE));
	check(mdb_env_open(store->env, settings->path, MDB_NOSYNC | MDB_NOTLS | MDB_NORDAHEAD,
			   0600));
	check(mdb_txn_begin(store->env, NULL, 0, &txn));
	check(mdb_dbi_open(txn, NULL, 0, &store->tree));
	check(mdb_txn_commit(txn));
	return store;
}

static void close_store(struct store *store)
{
	mdb_env_close(store->env);
	free(store);
}

static struct session *attach(struct store *store, enum durability durability)
{
	struct session *session = allocate(sizeof(*session));

	/* Durability belongs to the store, so one synced session makes all of them so. */
	if (durability == DURABILITY_SYNC)
		check(mdb_env_set_flags(store->env, MDB_NOSYNC, false));

	session->store = store;
	check(mdb_txn_begin(store->env, NULL, MDB_RDONLY, &session->reader));
	mdb_txn_reset(session->reader);
	return session;
}

static void detach(struct session *session)
{
	mdb_txn_abort(session->reader);
	free(session);
}

static void begin(struct session *session, bool writes)
{
	session->open = session->reader;
	check(writes ? mdb_txn_begin(session->store->env, NULL, 0, &session->open)
		     : mdb_txn_renew(session->reader));
}

static bool commit(struct session *session)
{
	if (session->open == session->reader)
		mdb_txn_reset(session->reader);
	else
		check(mdb_txn_commit(session->open));
	session->open = NULL;
	return true;
}

/* Returns whether the caller began a transaction, and so must commit it. */
static bool begin_unless_open(struct session *session, bool writes)
{
	if (session->open)
		return false;

	begin(session, writes);
	return true;
}

static void put_batch(struct session *session, const struct slice *keys, const struct slice *values,
		      size_t count)
{
	bool own = begin_unless_open(session, true);

	for (size_t i = 0; i < count; i++) {
		MDB_val key = value_of(keys[i]), value = value_of(values[i]);

		check(mdb_put(session->open, session->store->tree, &key, &value, 0));
	}
	if (own)
		commit(session);
}

static void put(struct session *session, unsigned tree, struct slice key, struct slice value)
{
	put_batch(session, &key, &value, 1);
}

static size_t get(struct session *session, struct slice wanted)
{
	bool own = begin_unless_open(session, false);
	MDB_val key = value_of(wanted), value;
	bool present = found(mdb_get(session->open, session->store->tree, &key, &value));

	if (own)
		commit(session);
	return present ? value.mv_size : 0;
}

static size_t scan(struct session *session, struct slice start, size_t count)
{
	bool own = begin_unless_open(session, false);
	MDB_val key = value_of(start), value;
	MDB_cursor *cursor;
	size_t bytes = 0;

	check(mdb_cursor_open(session->open, session->store->tree, &cursor));
	for (MDB_cursor_op move = MDB_SET_RANGE;
	     count > 0 && found(mdb_cursor_get(cursor, &key, &value, move));
	     move = MDB_NEXT, count--)
		bytes += value.mv_size;
	mdb_cursor_close(cursor);
	if (own)
		commit(session);
	return bytes;
}

static void sync_store(struct session *session)
{
	check(mdb_env_sync(session->store->env, true));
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
