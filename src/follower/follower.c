#include "follower/follower.h"

#include "base/clock.h"
#include "base/escape.h"
#include "failure.h"
#include "follower/record.h"
#include "follower/state.h"
#include "log/log.h"

#include <stdio.h>

static struct slice head_of(const struct state *state)
{
	return slice_of(state->head.data, state->head.size);
}

/* ---- The next daemon ---- */

static uint64_t root_birth_ns(struct fs *fs)
{
	struct fs_attr root = { 0 };

	return fs_getattr(fs, FS_ROOT_INO, &root) < 0
		       ? 0
		       : (uint64_t)root.birth_time.tv_sec * NS_PER_S +
				 (uint64_t)root.birth_time.tv_nsec;
}

/* `next` is about to become the present, or is NULL. */
static int save(struct follower *follower, const struct state *next,
		struct fs_snapshot_numbering numbering)
{
	const struct state *present = states_present(&follower->states), *earlier;
	struct follower_record record = {
		.numbering = numbering,
		.snapshot_id = follower->states.snapshot.id,
		.snapshot_created_ns = follower->states.snapshot.created_ns,
	};

	if (!follower->handover->record)
		return 0;

	record.root_birth_ns = root_birth_ns((next ?: present)->fs);
	if (next)
		record.heads[record.head_count++] = head_of(next);
	if (!next || follower->options->follow)
		record.heads[record.head_count++] = head_of(present);
	for (size_t age = 0; record.head_count < ARRAY_SIZE(record.heads) &&
			     (earlier = states_earlier(&follower->states, age));
	     age++)
		record.heads[record.head_count++] = head_of(earlier);
	return follower_record_save(follower->handover, &record);
}

int follower_bequeath(struct follower *follower)
{
	return save(follower, NULL, follower->numbering);
}

/* Whether the kernel may have pages or names that are not the present's. */
static void set_unsettled(const struct follower *follower, bool unsettled)
{
	if (follower->handover->record)
		follower->handover->record->follower_is_unsettled = unsettled;
}

int follower_check_store(struct follower *follower, struct lsm_error *error)
{
	CLEANUP(state_unrefp) struct state *newest = NULL;
	int r = follower_open_state(follower, (struct state_wish){ .frugal = true }, &newest,
				    error);

	return MIN(r, 0);
}

static void inherit_earlier(struct follower *follower, const struct follower_record *record)
{
	struct lsm_error error;
	struct state *state;

	for (size_t i = 1; i < record->head_count; i++) {
		if (follower_open_state(follower,
					(struct state_wish){ record->heads[i], .frugal = true },
					&state, &error) <= 0)
			return;

		fs_supersede(state->fs);
		states_replace_earlier(&follower->states, i - 1, state);
	}
}

/* If the objects of the state that was shown have been deleted, the newest takes its place. */
static int inherit(struct follower *follower, struct state **ret, struct lsm_error *error)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	struct follower_record record = { 0 };
	int r;

	if (follower_record_load(follower->handover, &bytes, &record) < 0)
		return fail_with(error, -ENOMEM, "out of memory");

	follower->numbering = record.numbering;
	follower->states.snapshot.id = record.snapshot_id;
	follower->states.snapshot.created_ns = record.snapshot_created_ns;
	r = follower_open_state(follower, (struct state_wish){ .head = record.heads[0] }, ret,
				error);
	if (r > 0)
		inherit_earlier(follower, &record);
	if (r > 0 || r == -EREMOTEIO || record.heads[0].size == 0)
		return r;

	follower->numbering.shift = follower->numbering.highest;
	set_unsettled(follower, follower->options->follow);
	r = follower_open_state(follower, (struct state_wish){ 0 }, ret, error);
	follower->must_forget_files = r > 0 && root_birth_ns((*ret)->fs) != record.root_birth_ns;
	return r;
}

/* For an heir whose predecessor died in a move, or whose state could not be opened. */
static int settle_inheritance(struct follower *follower)
{
	const struct handover_record *record = follower->handover->record;
	int r;

	if (!record || !record->follower_is_unsettled)
		return 0;

	r = move_expire_all(follower->volume->session, follower->volume->fs,
			    follower->must_forget_files)
		    ?: follower_bequeath(follower);
	if (r == 0)
		set_unsettled(follower, follower->must_forget_files = false);
	return r;
}

/* ---- Moving on ---- */

/* Takes `next` over. */
static int move_to_push(struct follower *follower, struct state *next)
{
	CLEANUP(move_release)
	struct move move = { &follower->states, follower->volume->session, &follower->job,
			     .next = next };
	struct fs_snapshot_numbering numbering = follower->numbering;
	int r;

	fs_number_snapshots(next->fs, follower->volume->fs, &numbering);
	r = move_prepare(&move);
	if (r < 0)
		return r;

	set_unsettled(follower, true);
	r = save(follower, next, numbering);
	if (r < 0)
		return r;

	follower->numbering = numbering;
	follower->volume->fs = next->fs;
	move_finish(&move);
	set_unsettled(follower, false);

	free(follower->gone.inos);
	follower->gone = move.gone;
	follower->knows_gone = true;
	move.gone = (struct fs_inodes){ 0 };
	return 0;
}

/* Likewise. */
static int move_within_snapshot(struct follower *follower, struct state *next)
{
	int r = save(follower, next, follower->numbering);

	if (r < 0) {
		state_unref(next);
		return r;
	}
	follower->volume->fs = next->fs;
	states_advance(&follower->states, next, NULL, NULL);
	return 0;
}

static int move_on(struct follower *follower, struct lsm_error *error)
{
	struct state_wish newer = { .unless = states_present(&follower->states) };
	struct state *next = NULL;
	int r = follower_open_state(follower, newer, &next, error);

	if (r <= 0)
		return r;

	r = follower->options->follow ? move_to_push(follower, next)
				      : move_within_snapshot(follower, next);
	if (r < 0)
		describe(error, "%.300s: %s", follower->store, lsm_strerror(r));
	return r;
}

/* The state that has just been left keeps its large caches only until the next call. */
static void shrink_earlier(struct follower *follower, size_t age)
{
	const struct state *large = states_earlier(&follower->states, age);
	struct lsm_error error;
	struct state *small;

	if (large->is_frugal ||
	    follower_open_state(follower, (struct state_wish){ head_of(large), .frugal = true },
				&small, &error) <= 0)
		return;

	fs_supersede(small->fs);
	states_replace_earlier(&follower->states, age, small);
}

/* Closes the earlier states whose deleted files the kernel has let go of. */
static void prune_earlier(struct follower *follower)
{
	struct fs_inodes *gone = &follower->gone;
	bool is_serving[EARLIER_STATES_MAX] = { 0 };
	size_t kept = 0;

	for (size_t i = 0; i < gone->count; i++) {
		if (fs_cache_flags(follower->volume->fs, gone->inos[i]) & FS_CACHE_HELD) {
			states_mark_serving(&follower->states, gone->inos[i], is_serving);
			gone->inos[kept++] = gone->inos[i];
		}
	}
	gone->count = kept;

	for (size_t age = EARLIER_STATES_MAX; age-- > 0;) {
		if (is_serving[age])
			shrink_earlier(follower, age);
		else if (states_earlier(&follower->states, age))
			states_replace_earlier(&follower->states, age, NULL);
	}
}

/* An outage is told of once. */
static void report(struct follower *follower, int r, const struct lsm_error *error)
{
	bool had_failed = states_note_check(&follower->states, r < 0 ? error : NULL);
	char text[sizeof(error->message) + 64];

	if (r >= 0 && had_failed)
		log_line(LOG_INFO, "%s: caught up", escape(follower->store).text);
	if (r >= 0 || (had_failed && r != -ESRCH))
		return;

	snprintf(text, sizeof(text), "the mount stays as it is: %s", error->message);
	follower->fs_options->lsm.on_event(follower->fs_options->lsm.event_context,
					   &(struct lsm_event){ LSM_EVENT_WARNING, .text = text });
}

static uint64_t run(void *context, uint64_t now_ns)
{
	struct follower *follower = context;
	struct lsm_error error = { "out of memory" };
	int r;

	if (follower->has_ended)
		return TIMER_NEVER;
	if (follower->knows_gone)
		prune_earlier(follower);

	r = settle_inheritance(follower) ?: move_on(follower, &error);
	if (!timer_is_stopping(&follower->job) && !follower->is_cancelled)
		report(follower, r, &error);
	follower->has_ended = r == -ESRCH;
	return clock_ns(CLOCK_REALTIME) + follower->options->follow_interval_ms * NS_PER_MS;
}

/* ---- The mount's start and end ---- */

int follower_open(struct follower *follower, struct lsm_error *error)
{
	struct slice first = slice_of(follower->remote->head.data, follower->remote->head.size);
	struct state *state = NULL;
	int r;

	states_init(&follower->states);
	follower->volume->states = &follower->states;
	follower->job = (struct timer_job){ .name = "follower", .run = run, .context = follower };
	if (fs_lookups_new(&follower->lookups) < 0)
		return fail_with(error, -ENOMEM, "out of memory");

	r = follower->handover->record
		    ? inherit(follower, &state, error)
		    : follower_open_state(follower, (struct state_wish){ .head = first }, &state,
					  error);
	if (r <= 0)
		return r ?: -EIO;

	fs_number_snapshots(state->fs, NULL, &follower->numbering);
	follower->volume->fs = state->fs;
	states_advance(&follower->states, state, NULL, NULL);
	states_note_check(&follower->states, NULL);
	return 0;
}

void follower_cancel(struct follower *follower)
{
	struct lsm_objects *objects = follower->remote->access.remote.objects;

	follower->is_cancelled = true;
	if (follower->remote->is_bucket)
		objects->ops->cancel(objects);
}

void follower_close(struct follower *follower)
{
	states_release(&follower->states);
	fs_lookups_free(follower->lookups);
	free(follower->gone.inos);
	follower->volume->fs = NULL;
}
