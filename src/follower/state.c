#include "follower/state.h"

#include "failure.h"
#include "fs_retention.h"

/* For each cache of an earlier state, which serves only a few open files. */
#define FRUGAL_CACHE_SIZE MIB
/* A writer that is starting, closing or compacting may be a step ahead of several tries. */
#define PINNING_ATTEMPTS 4

/* It is known by its id, since it may be renamed. Under another writer that may be another's. */
static int find_snapshot(const struct follower *follower, struct fs *fs,
			 struct lsm_snapshot_info *ret)
{
	const struct lsm_snapshot_info *wanted = &follower->states.snapshot;

	for (ret->id = 0; fs_snapshot_next(fs, ret->id, ret);)
		if (wanted->id == 0
			    ? strcmp(ret->name, follower->options->snapshot) == 0
			    : ret->id == wanted->id && ret->created_ns == wanted->created_ns)
			return 1;
	return 0;
}

static int explain_absence(struct follower *follower, struct fs *fs, struct lsm_error *error)
{
	struct lsm_error cause = { "the snapshot has been deleted; copy out what you need before "
				   "you unmount" };

	/* This may go to a log, which is plain. */
	if (follower->states.snapshot.id == 0 && follower->fs_options->lsm.key)
		cause = (struct lsm_error){
			"there is no snapshot of that name; `lsmctl snapshot list` shows them"
		};
	else if (follower->states.snapshot.id == 0)
		fs_snapshot_unknown(fs, follower->options->snapshot, &cause);
	else if (!states_present(&follower->states))
		cause = (struct lsm_error){ "the snapshot has been deleted" };
	return fail_with(error, -ESRCH, "%.150s: %.350s", follower->store, cause.message);
}

static int show_snapshot(struct follower *follower, struct fs *fs, struct lsm_error *error)
{
	struct lsm_snapshot_info info;
	int r;

	if (!find_snapshot(follower, fs, &info))
		return explain_absence(follower, fs, error);

	r = fs_show_snapshot(fs, info.id);
	if (r < 0)
		describe(error, "%.150s: the snapshot cannot be read: %s; run lsmfsck",
			 follower->store, strerror(-r));
	else if (!states_present(&follower->states))
		follower->states.snapshot = info;
	return r;
}

static int open_fs(struct follower *follower, struct state *state, struct lsm_error *error)
{
	struct fs_options options = *follower->fs_options;
	int r;

	options.lsm.storage = state->storage;
	options.lsm.unlocked = !follower->remote->is_bucket;
	if (state->is_frugal) {
		options.lsm.cache_size = options.inode_cache_size = FRUGAL_CACHE_SIZE;
		options.read_ahead_size = 0;
	}
	r = fs_open(follower->store, &options, &state->fs, error);
	if (r < 0)
		return r;

	fs_use_lookups(state->fs, follower->lookups);
	return follower->options->follow ? 0 : show_snapshot(follower, state->fs, error);
}

/* Returns 1, or 0 if there is nothing newer. */
static int open_storage(const struct follower *follower, struct state_wish wish,
			struct state *state, struct lsm_error *error)
{
	struct lsm_storage *shown = wish.unless ? wish.unless->storage : NULL;
	CLEANUP(buffer_release) struct buffer head = { 0 };

	if (!follower->remote->is_bucket) {
		bool io_uring = follower->fs_options->lsm.io_uring;

		if (shown && !lsm_pinned_is_outdated(shown))
			return 0;
		return lsm_pinned_open(follower->store, io_uring, &state->storage, error) ?: 1;
	}

	if (buffer_assign(&head, wish.head) < 0)
		return fail_with(error, -ENOMEM, "out of memory");

	if (head.size > 0)
		state->head = (struct lsm_bucket_head){ TAKE(head.data), head.size };
	return lsm_bucket_open_beside(follower->remote->access.storage, shown, &state->head,
				      &state->storage, &state->push, error);
}

static int open_once(struct follower *follower, struct state_wish wish, struct state **ret,
		     struct lsm_error *error)
{
	CLEANUP(state_unrefp) struct state *state = malloc(sizeof(*state));
	int r;

	if (!state)
		return fail_with(error, -ENOMEM, "out of memory");

	*state = (struct state){ .is_frugal = wish.frugal, .references = 1 };
	r = open_storage(follower, wish, state, error);
	if (r > 0)
		r = open_fs(follower, state, error) ?: 1;
	if (r > 0)
		*ret = TAKE(state);
	return r;
}

int follower_open_state(struct follower *follower, struct state_wish wish, struct state **ret,
			struct lsm_error *error)
{
	int r, attempts = wish.head.size == 0 ? PINNING_ATTEMPTS : 1;

	do
		r = open_once(follower, wish, ret, error);
	while ((r == -ESTALE || r == -EUCLEAN) && --attempts > 0);

	if (r == -EMFILE && !follower->remote->is_bucket)
		describe(error,
			 "%.300s: a mount of a snapshot keeps each file of the store open; raise "
			 "the limit with `ulimit -n` or LimitNOFILE=",
			 follower->store);
	return r;
}
