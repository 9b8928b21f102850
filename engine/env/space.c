#include "env/space.h"

#include "base/lock.h"

#include <errno.h>
#include <stdatomic.h>

#define STEP_MAX_BYTES MIB
#define STEPS_MIN 16
/* New snapshots free nothing, but a full store should be able to have a few. */
#define SNAPSHOT_SHARE 64
/* When other users of the host take the released room this often, a write releases double. */
#define TRIES_PER_DOUBLING 8
/* A stake is what one try releases, and so may lose: at most this fraction of the reserve. */
#define STAKES_PER_RESERVE 64
/* A large write gets larger stakes, since each try repeats it from its start. */
#define STAKES_PER_WRITE_MAX 4
/* Once this fraction of the reserve was lost, it is staked only where more is to be won. */
#define CONTESTED_SHARE 16

struct space {
	struct lsm_storage *storage;
	_Atomic uint64_t capacity; /* UINT64_MAX without a cap */
	atomic_bool over_cap;      /* it was when it got the cap, and has had no room since */
	_Atomic uint64_t used;     /* by every file but the reserve's, and by writes under way */

	/*
	 * Guards changes to the rest. A write that drew on the reserve holds it until it is done,
	 * so that the reserve cannot grow back into the room that was made.
	 */
	mutex_t mutex;
	uint64_t job_room GUARDED_BY(mutex);
	uint64_t manifest_room GUARDED_BY(mutex);
	_Atomic uint64_t goal; /* their sum: what the reserve should hold */
	/* These are 0 again once the reserve is whole. */
	_Atomic uint64_t drained_floor;
	_Atomic uint64_t snapshot_debt; /* what new snapshots have taken of it */
	_Atomic uint64_t lost;          /* what was released for a write, and went to others */
	struct reserve reserve;         /* all but its atomic fields need the mutex */
};

/* A create or a write: whatever may find the host full. */
struct attempt {
	int (*run)(const struct attempt *attempt);
	uint64_t bytes;

	struct lsm_storage *storage;
	const char *name;
	struct file **created;

	struct file *file;
	uint64_t offset;
	const struct iovec *vectors;
	size_t vector_count;
};

bool space_is_contested(const struct space *space)
{
	return space->lost > space->goal / CONTESTED_SHARE;
}

/* The part of the reserve that `class` must leave alone. */
static uint64_t floor_of(const struct space *space, enum space_class class)
{
	uint64_t goal = space->goal;

	switch (class) {
	case SPACE_SNAPSHOT:
		return goal - goal / 4;
	case SPACE_FREEING:
		return goal - goal / 8;
	case SPACE_CORNERED:
		return goal / 2;
	case SPACE_DRAINED:
		return space->drained_floor;
	case SPACE_MAINTENANCE:
		return 0;
	case SPACE_SPECULATIVE:
		return space_is_contested(space) ? goal : 0;
	default:
		return goal;
	}
}

/* Over its cap, only the host limits the work that frees space, or the store could never shrink. */
static bool passes_cap(const struct space *space, enum space_class class)
{
	return space->over_cap && class >= SPACE_FREEING;
}

int space_new(struct lsm_storage *st, uint64_t capacity, struct space **ret)
{
	struct space *space = calloc(1, sizeof(*space));

	if (!space)
		return -ENOMEM;

	space->storage = space->reserve.storage = st;
	space->capacity = capacity > 0 ? capacity : UINT64_MAX;
	pthread_mutex_init(&space->mutex, NULL);
	*ret = space;
	return 0;
}

void space_free(struct space *space)
{
	reserve_release(&space->reserve);
	pthread_mutex_destroy(&space->mutex);
	free(space);
}

/* ---- The reserve ---- */

/* Brings the reserve as near to its goal as there is room for. */
static int fit_reserve(struct space *space) REQUIRES(space->mutex)
{
	uint64_t room = minus_or_zero(space->capacity, space->used), goal = space->goal;
	int r = reserve_fit(&space->reserve, MIN(goal, room));

	if (space->reserve.held >= goal)
		space->drained_floor = space->snapshot_debt = space->lost = 0;
	return r;
}

/* Takes freed room before another user of the host does. The next write reports a failure. */
static void refill_reserve(struct space *space)
{
	if (space->reserve.held < space->goal || space->reserve.spare_bytes > 0) {
		WITH_MUTEX(&space->mutex);
		(void)fit_reserve(space);
	}
}

/* Gives up whole blocks for `bytes`, as far as `floor` allows. */
static int release_reserve(struct space *space, uint64_t bytes, uint64_t floor)
	REQUIRES(space->mutex)
{
	uint64_t held = space->reserve.held,
		 size = minus_or_zero(held, MAX(bytes, HOST_BLOCK_BYTES));

	size = MAX(size - size % HOST_BLOCK_BYTES, floor);
	return size < held ? reserve_cut(&space->reserve, size) : 0;
}

/* What may be given up beyond a write's needs, to spare the next ones a truncation. */
static uint64_t release_step(const struct space *space)
{
	return MIN(space->goal / STEPS_MIN, STEP_MAX_BYTES);
}

int space_set_reserve(struct space *space, uint64_t size)
{
	WITH_MUTEX(&space->mutex);
	space->job_room = size;
	space->goal = size + space->manifest_room;
	space->over_cap |= space->used > space->capacity;
	return fit_reserve(space);
}

int space_resize(struct space *space, uint64_t capacity, uint64_t reserve_size)
{
	WITH_MUTEX(&space->mutex);
	uint64_t cap = capacity ?: UINT64_MAX;
	bool is_lower = cap < space->capacity;

	space->capacity = cap;
	space->job_room = reserve_size;
	space->goal = reserve_size + space->manifest_room;
	space->over_cap |= is_lower && space->used + space->goal > cap;
	return fit_reserve(space);
}

void space_set_manifest_room(struct space *space, uint64_t size)
{
	WITH_MUTEX(&space->mutex);
	bool changes = space->job_room > 0 && size != space->manifest_room;

	space->manifest_room = size;
	if (changes) {
		space->goal = space->job_room + size;
		(void)fit_reserve(space);
	}
}

int space_accept_drain(struct space *space)
{
	uint64_t room, floor;
	int r = space_room(space, SPACE_MAINTENANCE, &room);

	if (r != 0)
		return r;

	WITH_MUTEX(&space->mutex);
	floor = MIN(room, floor_of(space, SPACE_CORNERED)) / 2;
	if (floor > space->drained_floor)
		space->drained_floor = floor;
	return 0;
}

/* A host that cannot say counts as having room, which only forgoes the use of spares. */
static bool host_is_short(struct space *space)
{
	struct host_space host;

	return storage_space(space->storage, &host) == 0 && host.available < space->goal;
}

int space_remove(struct space *space, const char *name, bool is_table, uint64_t size)
{
	int kept = 0, r;

	if (space->reserve.held < space->goal && host_is_short(space)) {
		WITH_MUTEX(&space->mutex);
		kept = reserve_keep(&space->reserve, name, is_table);
	}

	/* Even if it was kept: an evicted file has a stub too. */
	r = storage_remove(space->storage, name);
	if (kept > 0)
		r = 0;
	if (r == 0 || r == -ENOENT)
		space_subtract(space, size);
	return r;
}

int space_recycle(struct space *space, const struct file_forecast *forecast, struct file **ret)
{
	if (space->reserve.spare_bytes == 0 || !host_is_short(space))
		return 0;

	WITH_MUTEX(&space->mutex);
	return reserve_recycle(&space->reserve, forecast, ret);
}

int space_trim(struct space *space, struct file *file, uint64_t size)
{
	int r = file_truncate(file, size);

	refill_reserve(space);
	return r;
}

/* ---- Counting ---- */

void space_add(struct space *space, uint64_t bytes)
{
	space->used += bytes;
}

void space_subtract(struct space *space, uint64_t bytes)
{
	uint64_t used = space->used;

	while (!atomic_compare_exchange_weak(&space->used, &used, minus_or_zero(used, bytes)))
		;
	refill_reserve(space);
}

void space_end_overdraft(struct space *space)
{
	if (space->over_cap && space->used + space->goal <= space->capacity)
		space->over_cap = false;
}

uint64_t space_used(const struct space *space)
{
	return space->used;
}

uint64_t space_held(const struct space *space)
{
	return space->reserve.held;
}

bool space_is_ample(const struct space *space, uint64_t bytes)
{
	uint64_t goal = space->goal;

	return space->reserve.held >= goal && space->used + bytes + goal <= space->capacity;
}

/* Counts `bytes` if that leaves `margin` below the capacity. */
static bool charge(struct space *space, uint64_t bytes, uint64_t margin)
{
	uint64_t limit = minus_or_zero(space->capacity, margin);
	uint64_t used = space->used;

	do {
		if (used > limit || bytes > limit - used)
			return false;
	} while (!atomic_compare_exchange_weak(&space->used, &used, used + bytes));
	return true;
}

/* Succeeds where the write fits beside the whole reserve, whatever its file is doing. */
static bool admit_quickly(struct space *space, uint64_t bytes, enum space_class class)
{
	uint64_t goal = space->goal, held = space->reserve.held;

	if (held < floor_of(space, class) || !charge(space, bytes, MAX(goal, held)))
		return false;
	if (space->goal == goal)
		return true;

	/* A larger reserve may have been fitted without seeing these bytes. */
	space->used -= bytes;
	return false;
}

/* Shrinks the reserve to fit under the capacity, or grows it back to `floor`. */
static int make_way(struct space *space, uint64_t floor) REQUIRES(space->mutex)
{
	uint64_t room = minus_or_zero(space->capacity, space->used);
	int r;

	if (space->reserve.held > room)
		return release_reserve(space, space->reserve.held - room + release_step(space),
				       floor);
	if (space->reserve.held >= floor)
		return 0;

	r = fit_reserve(space);
	if (r < 0)
		return r;
	return space->reserve.held >= floor ? 0 : -ENOSPC;
}

/* Counts `bytes`, if the capacity and the state of the reserve let `class` write them. */
static int admit(struct space *space, uint64_t bytes, enum space_class class)
{
	uint64_t floor;
	int r;

	if (admit_quickly(space, bytes, class))
		return 0;
	if (passes_cap(space, class)) {
		space->used += bytes;
		return 0;
	}

	WITH_MUTEX(&space->mutex);
	floor = floor_of(space, class);
	if (!charge(space, bytes, floor))
		return -ENOSPC;

	r = make_way(space, floor);
	if (r < 0)
		space->used -= bytes;
	return r;
}

/* ---- Writing ---- */

/* A spare, or a write that failed halfway, leaves the file with part of the room. */
static uint64_t bytes_missing(const struct attempt *attempt)
{
	uint64_t size;

	if (!attempt->file || file_size(attempt->file, &size) < 0)
		return attempt->bytes;
	return minus_or_zero(attempt->offset + attempt->bytes, size);
}

/*
 * What is released and not written at once is lost to the host's other users, so this gives up
 * only what the write lacks, a little at a time. A thin host frees late and in lumps, and gets
 * more.
 */
static int retry_from_reserve(struct space *space, const struct attempt *attempt,
			      enum space_class class)
{
	uint64_t floor, missing = bytes_missing(attempt);
	uint64_t stake =
		MAX(space->goal / STAKES_PER_RESERVE, attempt->bytes / STAKES_PER_WRITE_MAX);
	uint64_t factor = 1;
	unsigned misses = 0;
	int r;

	WITH_MUTEX(&space->mutex);
	floor = floor_of(space, class);
	if (space->reserve.held < floor)
		return -ENOSPC;

	/* Once even at the floor: another writer may have made room meanwhile. */
	do {
		uint64_t bytes = MIN(missing, stake), before = missing;
		uint64_t held = space->reserve.held;

		if (space->reserve.thin)
			bytes = missing + release_step(space);
		r = release_reserve(space, MAX(bytes, HOST_BLOCK_BYTES) * factor, floor);
		if (r < 0)
			return r;

		r = attempt->run(attempt);
		missing = r == -ENOSPC ? bytes_missing(attempt) : 0;
		if (r == -ENOSPC && !space->reserve.thin)
			space->lost += minus_or_zero(held - space->reserve.held,
						     minus_or_zero(before, missing));
		floor = floor_of(space, class);
		if (missing < before)
			misses = 0;
		else if (r == -ENOSPC && ++misses % TRIES_PER_DOUBLING == 0 &&
			 2 * factor * MAX(bytes, HOST_BLOCK_BYTES) <= stake)
			factor *= 2;
	} while (r == -ENOSPC && space->reserve.held > floor);

	/* Take back the surplus. A failure shows at the next write. */
	if (factor > 1 && !space->reserve.thin)
		(void)fit_reserve(space);
	return r;
}

static int perform(struct space *space, const struct attempt *attempt, enum space_class class,
		   bool *attempted)
{
	int r = admit(space, attempt->bytes, class);

	if (attempted)
		*attempted = r == 0;
	if (r < 0)
		return r;

	r = attempt->run(attempt);
	if (r == -ENOSPC && class != SPACE_ORDINARY)
		r = retry_from_reserve(space, attempt, class);
	if (r < 0)
		space->used -= attempt->bytes;
	return r;
}

static int run_create(const struct attempt *attempt)
{
	return storage_open(attempt->storage, attempt->name, OPEN_CREATE, attempt->created);
}

int space_create(struct space *space, const char *name, enum space_class class, struct file **ret)
{
	struct attempt attempt = {
		.run = run_create,
		.storage = space->storage,
		.name = name,
		.created = ret,
	};

	return perform(space, &attempt, class, NULL);
}

static int run_write(const struct attempt *attempt)
{
	int r = file_writev(attempt->file, attempt->offset, attempt->vectors,
			    attempt->vector_count);

	return r == -EDQUOT ? -ENOSPC : r;
}

static int append_snapshot(struct space *space, const struct attempt *attempt, bool *dirtied)
{
	bool first = false, second = false;
	int r = perform(space, attempt, SPACE_ORDINARY, &first);

	if (r == -ENOSPC && space->snapshot_debt + attempt->bytes <= space->goal / SNAPSHOT_SHARE) {
		r = perform(space, attempt, SPACE_SNAPSHOT, &second);
		if (r == 0)
			space->snapshot_debt += attempt->bytes;
	}
	if (dirtied)
		*dirtied = first || second;
	return r;
}

int space_append(struct space *space, struct file *file, uint64_t offset,
		 const struct iovec *vectors, size_t count, enum space_class class, bool *dirtied)
{
	struct attempt attempt = {
		.run = run_write,
		.bytes = iovec_total(vectors, count),
		.file = file,
		.offset = offset,
		.vectors = vectors,
		.vector_count = count,
	};

	if (class == SPACE_SNAPSHOT)
		return append_snapshot(space, &attempt, dirtied);
	return perform(space, &attempt, class, dirtied);
}

/* ---- Reporting ---- */

static int measure_room(struct space *space, enum space_class class, struct lsm_space *ret)
{
	struct host_space host;
	uint64_t used, room;
	int r;

	/* While the reserve changes, its bytes would count twice or not at all. */
	WITH_MUTEX(&space->mutex);
	r = storage_space(space->storage, &host);
	if (r < 0)
		return r;

	used = space->used;
	room = host.available + space->reserve.held;
	if (!passes_cap(space, class))
		room = MIN(room, minus_or_zero(space->capacity, used));
	*ret = (struct lsm_space){
		.total = space->capacity == UINT64_MAX ? used + room : space->capacity,
		.used = used,
		.available = minus_or_zero(room, floor_of(space, class)),
	};
	return 0;
}

int space_room(struct space *space, enum space_class class, uint64_t *ret)
{
	struct lsm_space report;
	int r = measure_room(space, class, &report);

	if (r == 0)
		*ret = report.available;
	return r;
}

int space_report(struct space *space, struct lsm_space *ret)
{
	return measure_room(space, SPACE_ORDINARY, ret);
}
