#include "merge/apply.h"

#include "fs_retention.h"
#include "merge/commit.h"
#include "merge/listener.h"
#include "merge/stage.h"
#include "merge/stale.h"
#include "merge/watch.h"
#include "names/freeing.h"
#include "names/path.h"

#define ATTEMPTS_MAX 5

struct attempt {
	const struct operation *operation;
	struct plan *plan;
	struct lsm_snapshot_info *undo; /* its id is 0 while there is none */
	struct pinned_view present;
	struct watch watch;
	uint64_t staging;
	struct lookup_counts doomed; /* what a merge may change only if nobody else has */
};

static void attempt_release(struct attempt *attempt)
{
	watch_end(&attempt->watch);
	pinned_view_close(&attempt->present);
	lookup_counts_release(&attempt->doomed);
}

static int list_doomed(struct attempt *attempt)
{
	const struct plan *plan = attempt->plan;

	for (const struct step *step = plan->steps; step < plan->steps + plan->count; step++) {
		bool is_doomed = step->action == STEP_EXCHANGE
					 ? step->have != 0
					 : step->action == STEP_UPDATE && !S_ISDIR(step->type);

		if (is_doomed && !lookup_counts_add(&attempt->doomed, step->have))
			return -ENOMEM;
	}
	return 0;
}

/* A restore displaces a racing write like any other: its snapshot has that too. */
static int check_writers(struct attempt *attempt)
{
	return attempt->plan->is_restore ? 0 : watch_check(&attempt->watch, &attempt->doomed);
}

static int delete_undo(struct attempt *attempt)
{
	int r = attempt->undo->id != 0
			? fs_snapshot_delete_automatic(attempt->plan->fs, attempt->undo)
			: 0;

	attempt->undo->id = 0;
	return MIN(r, 0);
}

/* A commit that met a full disk is tried again, and others may have written in between. */
static int take_undo(struct attempt *attempt)
{
	return delete_undo(attempt)
		       ?: fs_snapshot_create_automatic(attempt->plan->fs, FS_ORIGIN_UNDO,
						       attempt->undo);
}

static int settle_undo(struct attempt *attempt, bool applied)
{
	int r = applied ? 0 : delete_undo(attempt);

	if (r < 0 || !attempt->undo->name[0])
		return r;
	return stale_tell(attempt->plan->fs, attempt->operation->kernel, FS_SNAPSHOTS_INO,
			  attempt->undo->name);
}

/* Runs while no other batch can be written, just before the commit's. */
static int before_write(void *context)
{
	struct attempt *attempt = context;
	int r = check_writers(attempt);

	if (r == 0 && attempt->plan->needs_undo)
		r = take_undo(attempt);
	if (r == 0)
		watch_fence(&attempt->watch, attempt->staging);
	return r;
}

static int commit(struct txn *txn, void *context)
{
	struct attempt *attempt = context;
	const struct operation *operation = attempt->operation;
	int r = plan_commit(attempt->plan, attempt->staging, operation->also_locks, txn);

	txn->before_write = before_write;
	txn->before_write_context = attempt;
	return r == 0 && operation->commit ? operation->commit(operation->context, txn) : r;
}

static int stage_and_commit(struct attempt *attempt)
{
	const struct operation *operation = attempt->operation;
	const struct fs_kernel *kernel = operation->kernel;
	struct plan *plan = attempt->plan;
	int r = staging_fill(plan, attempt->staging) ?: stale_store(plan, attempt->staging);

	if (r == 0 && operation->stage)
		r = operation->stage(operation->context, plan);
	if (r == 0 && kernel->write_back)
		r = kernel->write_back(kernel->context);

	/* Most of the check comes first, so that little is left for the time when writers wait. */
	r = r ?: list_doomed(attempt);
	r = r ?: check_writers(attempt);
	return r ?: txn_run(plan->fs, commit, attempt, NULL);
}

/* A rename that came before the invalidation has taken the kernel's old entry to a new name. */
static int tell_kernel(struct attempt *attempt)
{
	const struct fs_kernel *kernel = attempt->operation->kernel;
	const struct plan *plan = attempt->plan;
	int r = stale_tell_all(plan, kernel);

	for (size_t i = 0; i < plan->count && r == 0; i++) {
		const struct step *step = &plan->steps[i];

		if (step->have != 0 && step->copy != 0 &&
		    watch_saw_change(&attempt->watch, step->copy))
			r = stale_tell_moved(plan->fs, kernel, step);
	}
	return r;
}

static int first_error(int earlier, int later)
{
	return earlier < 0 ? earlier : later;
}

static int carry_out(struct attempt *attempt, bool *applied)
{
	const struct operation *operation = attempt->operation;
	struct fs *fs = attempt->plan->fs;
	int r = staging_create(fs, &attempt->staging);

	if (r < 0)
		return r;

	r = stage_and_commit(attempt);
	*applied = r == 0;
	pinned_view_close(&attempt->present);
	if (*applied) {
		r = tell_kernel(attempt);
		r = first_error(r, fs_sync(fs));
	}
	r = first_error(r, settle_undo(attempt, *applied));
	if (operation->finish)
		r = first_error(r, operation->finish(operation->context, *applied));
	return first_error(r, staging_dispose(attempt->plan, attempt->staging, operation->kernel));
}

static int check_mounts(const struct plan *plan, const struct fs_kernel *kernel)
{
	CLEANUP(buffer_release) struct buffer path = { 0 };
	int r = kernel->has_mount ? path_of_inode(plan->present, plan->top, &path) : 0;
	size_t top_size = plan->top == FS_ROOT_INO ? 0 : path.size;

	for (size_t i = 0; i < plan->count && r > 0; i++) {
		const struct step *step = &plan->steps[i];

		if (step->action != STEP_EXCHANGE || step->have == 0)
			continue;

		path.size = top_size;
		buffer_printf(&path, "/%s", step->path);
		if (path.failed)
			return -ENOMEM;
		if (kernel->has_mount(kernel->context, (const char *)path.data))
			return refuse(plan->listener, -EBUSY, step->path,
				      "is or holds a mount point; unmount that first");
	}
	return MIN(r, 0);
}

static int attempt_once(struct fs *fs, const struct operation *operation, struct plan *plan,
			struct fs_outcome *outcome)
{
	CLEANUP(attempt_release)
	struct attempt attempt = { operation, plan, .undo = &outcome->undo };
	int r = operation->dry_run ? pinned_view_open(&attempt.present, fs, 0)
				   : watch_begin(&attempt.watch, fs, &attempt.present);

	plan_release(plan);
	*plan = (struct plan){ fs, operation->listener, .present = &attempt.present.view };
	r = r ?: operation->plan(operation->context, plan);
	if (r >= 0)
		r = check_mounts(plan, operation->kernel) ?: r;
	if (r < 0 || operation->dry_run || plan->conflicts > 0 || (r == 0 && plan->count == 0))
		return MIN(r, 0);
	return carry_out(&attempt, &outcome->applied);
}

static int attempt_in_turn(struct fs *fs, const struct operation *operation, struct plan *plan,
			   struct fs_outcome *outcome)
{
	int r = -EAGAIN;

	pthread_mutex_lock(&fs->gate.turn);
	for (int i = 0; i < ATTEMPTS_MAX && r == -EAGAIN && !outcome->applied; i++)
		r = attempt_once(fs, operation, plan, outcome);
	pthread_mutex_unlock(&fs->gate.turn);
	return r;
}

static int attempt_for_room(struct fs *fs, const struct operation *operation, struct plan *plan,
			    struct fs_outcome *outcome)
{
	bool may_retry = freeing_is_due(fs);
	int r = attempt_in_turn(fs, operation, plan, outcome);

	if (r != -ENOSPC || !may_retry || outcome->applied)
		return r;

	freeing_help(fs);
	return attempt_in_turn(fs, operation, plan, outcome);
}

int operation_run(struct fs *fs, const struct operation *operation, struct fs_outcome *outcome)
{
	CLEANUP(plan_release) struct plan plan = { 0 };
	int r;

	if (operation->dry_run)
		r = attempt_once(fs, operation, &plan, outcome);
	else if (fs->options.lsm.read_only)
		r = -EROFS;
	else
		r = attempt_for_room(fs, operation, &plan, outcome);
	if (r < 0 && !outcome->applied)
		return r;

	r = first_error(r, plan_report(&plan, plan.conflicts > 0 && !operation->dry_run));
	return r == 0 && plan.conflicts > 0 ? -ECANCELED : r;
}
