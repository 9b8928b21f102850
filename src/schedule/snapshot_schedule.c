#include "schedule/snapshot_schedule.h"

#include "base/clock.h"
#include "control/control.h"

#include <errno.h>
#include <stdio.h>

/*
 * With less room than a 32nd of the store, or than this, no snapshot is taken: it would keep the
 * very files that the user is about to delete.
 */
#define ROOM_NEEDED (64 * MIB)
#define ROOM_NEEDED_FRACTION 32

/* The schedule's own, oldest first. Zero-initialise it. */
struct own_snapshots {
	struct lsm_snapshot_info *items;
	size_t count, capacity;
};

static void own_snapshots_release(struct own_snapshots *own)
{
	free(own->items);
}

/* A held one is left out, so that it takes no other's place. */
static int list_unheld(struct fs *fs, struct own_snapshots *own)
{
	struct lsm_snapshot_info info = { 0 };

	while (fs_snapshot_next(fs, info.id, &info)) {
		if (info.origin != FS_ORIGIN_SCHEDULE || (info.flags & LSM_SNAPSHOT_HELD))
			continue;
		if (ARRAY_RESERVE(own->items, own->capacity, own->count + 1) < 0)
			return -ENOMEM;
		own->items[own->count++] = info;
	}
	return 0;
}

/* Its id is 0 if there is none. */
static struct lsm_snapshot_info latest_own(struct fs *fs)
{
	struct lsm_snapshot_info info = { 0 }, latest = { 0 };

	while (fs_snapshot_next(fs, info.id, &info))
		if (info.origin == FS_ORIGIN_SCHEDULE)
			latest = info;
	return latest;
}

static void warn(const struct volume *volume, const char *what, const char *why)
{
	char text[2 * sizeof(struct lsm_error)];

	snprintf(text, sizeof(text), "%s: %s", what, why);
	control_warn(volume->control, volume->store, text);
}

static int check_room(struct fs *fs)
{
	struct lsm_space space;
	int r = lsm_space(fs_store(fs), &space);

	if (r < 0)
		return r;
	return space.available < MIN(ROOM_NEEDED, space.total / ROOM_NEEDED_FRACTION) ? -ENOSPC : 0;
}

static int take_if_changed(const struct volume *volume, uint64_t latest_id,
			   struct lsm_snapshot_info *taken)
{
	int r = session_is_serving(volume->session) ? volume_write_back(volume) : 0;

	/* What is lost stays lost, and the rest is still worth a snapshot. */
	if (r == -EAGAIN)
		return r;
	if (r < 0)
		warn(volume, "cached writes were lost", strerror(-r));

	/* What cannot be compared may have changed. */
	if (latest_id != 0 && fs_changed_since(volume->fs, latest_id) == 0)
		return 0;
	return check_room(volume->fs) ?: volume_take_snapshot(volume, FS_ORIGIN_SCHEDULE, taken);
}

/* Just after a snapshot has been taken. */
static int delete_pushed_out(struct snapshot_schedule *schedule) REQUIRES(schedule->mutex)
{
	CLEANUP(own_snapshots_release) struct own_snapshots own = { 0 };
	CLEANUP(freep) uint64_t *times_ns = NULL;
	CLEANUP(freep) bool *keep = NULL;
	int r = list_unheld(schedule->volume->fs, &own);

	if (r < 0 || own.count == 0)
		return r;

	times_ns = calloc(own.count, sizeof(*times_ns));
	keep = calloc(own.count, sizeof(*keep));
	if (!times_ns || !keep)
		return -ENOMEM;

	for (size_t i = 0; i < own.count; i++)
		times_ns[i] = own.items[i].created_ns;
	r = retention_push_out(&schedule->retention, times_ns, own.count, keep);
	for (size_t i = 0; i < own.count && r == 0; i++) {
		r = keep[i] ? 0 : volume_delete_snapshot(schedule->volume, &own.items[i]);
		r = r == -ESTALE ? 0 : r;
	}
	return r;
}

static void take_if_due(struct snapshot_schedule *schedule, uint64_t now_ns)
	REQUIRES(schedule->mutex)
{
	const struct retention *retention = &schedule->retention;
	struct lsm_snapshot_info latest = latest_own(schedule->volume->fs), taken = { 0 };
	int r;

	if (retention_is_empty(retention) ||
	    (schedule->checked_ns > 0 &&
	     retention_same_period(retention, schedule->checked_ns, now_ns)) ||
	    (latest.id != 0 && retention_same_period(retention, latest.created_ns, now_ns)))
		return;

	r = take_if_changed(schedule->volume, latest.id, &taken);
	if (r < 0 && r != schedule->failure)
		warn(schedule->volume, "no scheduled snapshots are being taken",
		     r == -ENOSPC
			     ? "the store is nearly full; `lsmctl du` shows what holds the space"
			     : lsm_strerror(r));
	schedule->failure = r;
	schedule->checked_ns = now_ns;

	r = taken.id != 0 ? delete_pushed_out(schedule) : 0;
	if (r < 0)
		warn(schedule->volume, "an old scheduled snapshot cannot be deleted",
		     lsm_strerror(r));
}

/* That drops the kernel's listing too. */
static void expire_latest(const struct volume *volume)
{
	struct lsm_snapshot_info latest = latest_own(volume->fs);

	if (latest.id != 0)
		volume_expire_snapshot(volume, latest.name);
}

static uint64_t run(void *context, uint64_t now_ns)
{
	struct snapshot_schedule *schedule = context;
	WITH_MUTEX(&schedule->mutex);

	if (retention_is_empty(&schedule->retention))
		return TIMER_NEVER;

	if (schedule->kernel_may_lag)
		expire_latest(schedule->volume);
	schedule->kernel_may_lag = false;
	take_if_due(schedule, now_ns);
	return retention_next_ns(&schedule->retention, now_ns);
}

UNSHARED void snapshot_schedule_init(struct snapshot_schedule *schedule,
				     const struct volume *volume, struct timer *timer,
				     const char *setting)
{
	schedule->volume = volume;
	schedule->job =
		(struct timer_job){ .name = "lsmfs-snapshots", .run = run, .context = schedule };
	schedule->kernel_may_lag = volume->counts_may_be_high;
	pthread_mutex_init(&schedule->mutex, NULL);
	if (volume->read_only)
		return;

	retention_parse(setting, &schedule->retention);
	timer_add(timer, &schedule->job);
}

void snapshot_schedule_catch_up(struct snapshot_schedule *schedule)
{
	WITH_MUTEX(&schedule->mutex);

	take_if_due(schedule, clock_ns(CLOCK_REALTIME));
}

void snapshot_schedule_change(struct snapshot_schedule *schedule, const char *setting)
{
	WITH_MUTEX(&schedule->mutex);

	retention_parse(setting, &schedule->retention);
	schedule->checked_ns = 0;
	take_if_due(schedule, clock_ns(CLOCK_REALTIME));
	timer_wake(&schedule->job);
}
