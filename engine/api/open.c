/* The public functions that concern a store and its remote together. */
#include "backup/continuous/pusher.h"
#include "check/protect.h"
#include "check/readmit.h"
#include "env/explain.h"

/* A store in use may change between the reads of its manifest and of its log. */
#define UNLOCKED_ATTEMPTS 8

int lsm_options_check(const struct lsm_options *options, struct lsm_error *error)
{
	return options_check(options, error) ?: remote_options_check(options, error);
}

static int open_once(const char *path, const struct lsm_options *options, struct lsm **ret,
		     struct lsm_error *error)
{
	CLEANUP(db_freep) struct lsm *db = NULL;
	int r = remote_prepare_store(path, options, false, &db, error)
			?: db_recover(db, options, error);

	if (r == 0 && !options->read_only) {
		protect_attach(db);
		/* A loss that is left makes the remote refuse the store, with advice. */
		if (remote_of(db)->options.push)
			readmit_from_backup(db);
		r = backup_attach(db, error) ?: db_start(db) ?: pusher_start(db);
	}
	if (r == 0)
		*ret = TAKE(db);
	return r;
}

int lsm_open(const char *path, const struct lsm_options *options, struct lsm **ret,
	     struct lsm_error *error)
{
	struct lsm_error cause = { "" };
	int r = lsm_options_check(options, error);

	if (r < 0)
		return r;
	if (!path && !options->storage)
		return error_set(error, -EINVAL, "no path was given for the store");

	for (int attempt = options->unlocked ? UNLOCKED_ATTEMPTS : 1; attempt > 0; attempt--) {
		cause.message[0] = '\0';
		r = open_once(path, options, ret, &cause);
		if (r != -EUCLEAN && r != -ESTALE)
			break;
	}
	return error_explain(error, r, path, NULL, &cause);
}

int lsm_close(struct lsm *db)
{
	int r;

	if (!db)
		return 0;

	r = db_env(db)->options.read_only ? 0 : db_finish_writing(db);
	protect_finish(db);
	pusher_finish(db);
	if (remote_of(db)->options.closing_status)
		lsm_remote_status(db, remote_of(db)->options.closing_status);
	db_free(db);
	return r;
}

int lsm_space(struct lsm *db, struct lsm_space *ret)
{
	int r = space_report(db_env(db)->space, ret);

	if (r == 0)
		pusher_adjust_space(db, ret);
	return r;
}

void lsm_remote_status(struct lsm *db, struct lsm_remote_status *ret)
{
	struct pusher *pusher = pusher_of(db);

	remote_report(db, ret);
	if (pusher)
		pusher_report(pusher, ret);
}
