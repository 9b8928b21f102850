/*
 * Opens two accounts in one batch, moves money between them in a transaction,
 * and lists them as they are now and as a snapshot saw them.
 *
 *   cc bank.c $(pkg-config --cflags --libs liblsm) -o bank && ./bank STORE
 */
#include <lsm.h>

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define ACCOUNTS 0 /* the one tree of a store that names none */

static int open_accounts(struct lsm *db)
{
	struct lsm_batch *batch;
	int64_t balance = 100;
	int r = lsm_batch_new(db, &batch);

	if (r < 0)
		return r;

	lsm_batch_put(batch, ACCOUNTS, "ada", 3, &balance, sizeof(balance));
	lsm_batch_put(batch, ACCOUNTS, "bob", 3, &balance, sizeof(balance));
	r = lsm_write(db, batch, NULL);
	lsm_batch_free(batch);
	return r;
}

static int balance_of(const struct lsm_value *value, int64_t *ret)
{
	return value->size == sizeof(*ret) ? lsm_value_read(value, 0, sizeof(*ret), ret) : -EINVAL;
}

static int add(struct lsm_txn *txn, const char *name, int64_t amount)
{
	struct lsm_value value;
	int64_t balance;
	int r = lsm_txn_get_for_update(txn, ACCOUNTS, name, strlen(name), &value);

	if (r <= 0)
		return r < 0 ? r : -ENOENT;

	r = balance_of(&value, &balance);
	lsm_value_release(&value);
	if (r < 0)
		return r;

	balance += amount;
	return lsm_txn_put(txn, ACCOUNTS, name, strlen(name), &balance, sizeof(balance));
}

static int transfer(struct lsm *db, const char *from, const char *to, int64_t amount)
{
	struct lsm_write_options synced = { .durability = LSM_DURABILITY_SYNC };
	struct lsm_txn *txn;
	int r = lsm_txn_new(db, &txn);

	if (r < 0)
		return r;

	do {
		lsm_txn_begin(txn);
		r = add(txn, from, -amount);
		if (r == 0)
			r = add(txn, to, amount);
		if (r == 0)
			r = lsm_txn_commit(txn, &synced);
	} while (r == -EDEADLK); /* another thread was faster */

	lsm_txn_free(txn);
	return r;
}

static int list(struct lsm *db, const char *title, const struct lsm_snapshot *snapshot)
{
	struct lsm_iter_options options = { .snapshot = snapshot };
	struct lsm_iter *iter;
	int r = lsm_iter_new(db, ACCOUNTS, &options, &iter);

	if (r < 0)
		return r;

	printf("%s:", title);
	for (r = lsm_iter_first(iter); r > 0; r = lsm_iter_next(iter)) {
		size_t size;
		const char *name = lsm_iter_key(iter, &size);
		int64_t balance;

		r = balance_of(lsm_iter_value(iter), &balance);
		if (r < 0)
			break;
		printf(" %.*s=%" PRId64, (int)size, name, balance);
	}
	printf("\n");
	lsm_iter_free(iter);
	return r;
}

static int run(struct lsm *db)
{
	struct lsm_snapshot *before = NULL;
	int r = lsm_sequence(db) == 0 ? open_accounts(db) : 0;

	if (r == 0)
		r = lsm_snapshot_new(db, &before);
	if (r == 0)
		r = transfer(db, "ada", "bob", 30);
	if (r == 0)
		r = list(db, "before", before);
	if (r == 0)
		r = list(db, "after", NULL);
	lsm_snapshot_release(before);
	return r;
}

int main(int argc, char **argv)
{
	struct lsm_options options;
	struct lsm_error error;
	struct lsm *db;
	int r, closed;

	if (argc != 2) {
		fprintf(stderr, "usage: bank STORE\n");
		return 2;
	}

	lsm_options_init(&options);
	options.create = true;
	if (lsm_open(argv[1], &options, &db, &error) < 0) {
		fprintf(stderr, "bank: %s\n", error.message);
		return 1;
	}

	r = run(db);
	closed = lsm_close(db);
	if (r == 0)
		r = closed;
	if (r < 0)
		fprintf(stderr, "bank: %s: %s\n", argv[1], lsm_strerror(r));
	return r < 0;
}
