/* How much of the store may stay on the disk, and how writers are held to that. */
#include "remote/continuous/pusher_private.h"

#define ENDLESS_SPACE (UINT64_C(1) << 50)

/* Segments and packs get what the rest leaves, but always enough for writing to go on. */
void pusher_budget(struct pusher *pusher)
{
	struct lsm *db = pusher->db;
	uint64_t size = db->remote.options.local_size, files, value_bytes, fixed, room;

	if (size == 0)
		return;

	pusher->budgeted_bytes = space_used(db->context.space);
	value_store_totals(db->values, &files, &value_bytes);
	fixed = minus_or_zero(pusher->budgeted_bytes, value_bytes);
	room = minus_or_zero(size - size / CACHE_SHARE, options_reserve(&db->options) + fixed);
	room = MAX(room, size / 4);
	pusher->target = fixed + room / 2;
	pusher->trigger = fixed + room - room / 4;
	pusher->limit = fixed + room;
}

/* Half of what is sent, so that each backlog is at most half of the one before. */
void pusher_grant(struct pusher *pusher, uint64_t sent_bytes)
{
	uint64_t backlog = minus_or_zero(pusher->start_local_bytes, pusher->limit);
	uint64_t head_start = pusher->limit - pusher->target;

	pusher->granted_bytes = MIN(head_start + sent_bytes, backlog) / 2;
	pthread_cond_broadcast(&pusher->changed);
}

/* Takes one step towards the end of round number `round`. Under the mutex. */
static void await_round(struct pusher *pusher, uint64_t round)
{
	if (pusher->rounds_begun < round && !pusher->wanted) {
		pusher->wanted = true;
		pthread_cond_broadcast(&pusher->changed);
	}
	if (!pusher->has_thread && !pusher->running)
		pusher_run_round(pusher);
	else
		pthread_cond_wait(&pusher->changed, &pusher->mutex);
}

static bool writers_must_wait(const struct pusher *pusher)
{
	uint64_t local = local_file_bytes(pusher->db), used = space_used(pusher->db->context.space);

	/* Eviction hides growth from the first, and a delete of evicted files from the other. */
	uint64_t added = MAX(minus_or_zero(local, pusher->start_local_bytes),
			     minus_or_zero(used, pusher->start_used_bytes));

	return pusher->status.error == 0 && local > pusher->limit && added >= pusher->granted_bytes;
}

static bool hold_back(struct pusher *pusher)
{
	bool waited = false;
	uint64_t round;

	WITH_MUTEX(&pusher->mutex);
	if (pusher_is_due(pusher))
		pthread_cond_broadcast(&pusher->changed);
	if (!writers_must_wait(pusher))
		return false;

	/* The next round to begin can evict all that is there, so no later one is waited for. */
	pusher_budget(pusher);
	round = pusher->rounds_begun + 1;
	while (pusher->rounds_ended < round && writers_must_wait(pusher)) {
		await_round(pusher, round);
		waited = true;
	}
	return waited;
}

void pusher_pace(struct lsm *db)
{
	struct lsm_event event = { LSM_EVENT_STALL, .text = "files wait to be pushed and evicted" };
	struct pusher *pusher = db->remote.pusher;
	uint64_t start_ns;

	if (!pusher || local_file_bytes(db) <= pusher->trigger)
		return;

	start_ns = pusher_now_ns(pusher);
	if (!hold_back(pusher))
		return;

	event.duration_ns = pusher_now_ns(pusher) - start_ns;
	context_event(&db->context, &event);
	WITH_MUTEX(&db->mutex);
	db->stats.stalls++;
	db->stats.stall_ns += event.duration_ns;
}

/* What the capacity leaves for ordinary writes. */
static uint64_t room_below_capacity(struct lsm *db)
{
	uint64_t taken = space_used(db->context.space) + options_reserve(&db->options);

	if (db->options.capacity == 0)
		return ENDLESS_SPACE;
	return minus_or_zero(db->options.capacity, taken);
}

bool pusher_make_room(struct lsm *db, uint64_t size)
{
	struct pusher *pusher = db->remote.pusher;
	uint64_t round, evictions;

	if (!pusher || db->remote.options.local_size == 0 || room_below_capacity(db) < size)
		return false;

	WITH_MUTEX(&pusher->mutex);
	round = pusher->rounds_begun + 1;
	evictions = pusher->evictions;
	while (pusher->status.error == 0 && pusher->rounds_ended < round &&
	       pusher->evictions == evictions) {
		pusher->must_evict_all |= pusher->rounds_begun < round;
		await_round(pusher, round);
	}
	return pusher->evictions != evictions;
}

void pusher_adjust_space(struct lsm *db, struct lsm_space *space)
{
	struct pusher *pusher = db->remote.pusher;

	if (!pusher || db->remote.options.local_size == 0)
		return;

	WITH_MUTEX(&pusher->mutex);
	if (pusher->status.error != 0)
		return;

	space->available = room_below_capacity(db);
	if (db->options.capacity == 0)
		space->total = space->used + space->available + options_reserve(&db->options);
}
