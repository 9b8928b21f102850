#include "file/space.h"

#include "base/lock.h"

#include <errno.h>
#include <stdatomic.h>

#define HOST_BLOCK_BYTES (4 * KIB)
#define STEP_MAX_BYTES MIB
#define STEPS_MIN 16

struct space {
	struct lsm_storage *storage;
	uint64_t capacity;     /* UINT64_MAX without a cap */
	_Atomic uint64_t used; /* by every file but RESERVE, and by writes under way */

	/*
	 * Guards changes to the rest. A write that drew on the reserve holds it until it is done,
	 * so that the reserve cannot grow back into the room that was made.
	 */
	pthread_mutex_t mutex;
	_Atomic uint64_t reserve; /* the size that RESERVE should have */
	_Atomic uint64_t held;    /* the size that it has */
	struct file *file;        /* NULL until it was opened */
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

static uint64_t minus(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}

/* The part of the reserve that `class` must leave alone. */
static uint64_t floor_of(const struct space *space, enum space_class class)
{
	uint64_t reserve = space->reserve;

	if (class == SPACE_UPKEEP)
		return 0;
	if (class == SPACE_CORNERED)
		return reserve / 2;
	return class == SPACE_FREEING ? reserve - reserve / 8 : reserve;
}

int space_new(struct lsm_storage *st, uint64_t capacity, struct space **ret)
{
	struct space *space = calloc(1, sizeof(*space));

	if (!space)
		return -ENOMEM;

	space->storage = st;
	space->capacity = capacity > 0 ? capacity : UINT64_MAX;
	pthread_mutex_init(&space->mutex, NULL);
	*ret = space;
	return 0;
}

void space_free(struct space *space)
{
	if (space->file)
		file_close(space->file);
	pthread_mutex_destroy(&space->mutex);
	free(space);
}

/* ---- The reserve's file. All of this runs under the mutex. ---- */

static int cut_reserve(struct space *space, uint64_t size)
{
	int r = file_truncate(space->file, size);

	if (r == 0)
		space->held = size;
	return r;
}

static int extend_reserve(struct space *space, uint64_t size)
{
	int r = file_allocate(space->file, size);
	uint64_t kept;

	if (r == 0) {
		space->held = size;
		return 0;
	}

	/* A failure may keep space within the file's size, which counts, or past it, which goes. */
	if (file_size(space->file, &kept) == 0)
		space->held = kept;
	return cut_reserve(space, space->held) < 0 && r == -ENOSPC ? -EIO : r;
}

/* Takes over the file of an earlier run, as far as it is wanted and really holds space. */
static int adopt_reserve(struct space *space, uint64_t goal)
{
	CLEANUP(file_closep) struct file *file = NULL;
	uint64_t size;
	int r;

	r = storage_open(space->storage, RESERVE_FILE_NAME, OPEN_WRITE, &file);
	if (r < 0)
		return r;

	r = file_size(file, &size);
	if (r == 0 && size > goal) {
		size = goal;
		r = file_truncate(file, size);
	}
	if (r < 0)
		return r;

	/* A copy of the store may have made it sparse. */
	r = file_allocate(file, size);
	if (r == -ENOSPC) {
		size = 0;
		r = file_truncate(file, size);
	}
	if (r < 0)
		return r;

	space->file = TAKE(file);
	space->held = size;
	return 0;
}

static int grow_reserve(struct space *space, uint64_t goal)
{
	struct host_space host;
	uint64_t spare;
	int r;

	r = extend_reserve(space, goal);
	if (r != -ENOSPC)
		return r;

	/* Some hosts give all or nothing. */
	r = storage_space(space->storage, &host);
	if (r < 0)
		return r;

	spare = host.available - host.available % HOST_BLOCK_BYTES;
	goal = MIN(goal, space->held + spare);
	return goal > space->held ? extend_reserve(space, goal) : 0;
}

/* Brings the file as near to the size of the reserve as there is room for. */
static int fit_reserve(struct space *space)
{
	uint64_t room = minus(space->capacity, space->used);
	uint64_t goal = MIN(space->reserve, room);
	int r = 0;

	if (!space->file) {
		r = adopt_reserve(space, goal);
		if (r == -ENOENT && goal == 0)
			return 0;
		if (r == -ENOENT)
			r = storage_open(space->storage, RESERVE_FILE_NAME, OPEN_CREATE,
					 &space->file);
	}
	if (r == 0 && space->held > goal)
		r = cut_reserve(space, goal);
	else if (r == 0 && space->held < goal)
		r = grow_reserve(space, goal);
	return r == -ENOSPC ? 0 : r;
}

/* Gives up `bytes` if `floor` allows, and a step more, to spare the next writes a truncation. */
static int release_reserve(struct space *space, uint64_t bytes, uint64_t floor)
{
	uint64_t step = MIN(space->reserve / STEPS_MIN, STEP_MAX_BYTES);
	uint64_t size = minus(space->held, bytes + MAX(step, HOST_BLOCK_BYTES));

	size = MAX(size - size % HOST_BLOCK_BYTES, floor);
	return size < space->held ? cut_reserve(space, size) : 0;
}

int space_set_reserve(struct space *space, uint64_t size)
{
	WITH_MUTEX(&space->mutex);
	space->reserve = size;
	return fit_reserve(space);
}

/* ---- Counting ---- */

void space_add(struct space *space, uint64_t bytes)
{
	space->used += bytes;
}

void space_subtract(struct space *space, uint64_t bytes)
{
	uint64_t used = space->used;

	while (!atomic_compare_exchange_weak(&space->used, &used, minus(used, bytes)))
		;

	/* Before another user of the host takes the room. The next write reports a failure. */
	if (space->held < space->reserve) {
		WITH_MUTEX(&space->mutex);
		(void)fit_reserve(space);
	}
}

uint64_t space_used(const struct space *space)
{
	return space->used;
}

uint64_t space_held(const struct space *space)
{
	return space->held;
}

bool space_is_ample(const struct space *space, uint64_t bytes)
{
	uint64_t reserve = space->reserve;

	return space->held >= reserve && space->used + bytes + reserve <= space->capacity;
}

/* Counts `bytes` if that leaves `margin` below the capacity. */
static bool charge(struct space *space, uint64_t bytes, uint64_t margin)
{
	uint64_t limit = minus(space->capacity, margin);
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
	uint64_t reserve = space->reserve, held = space->held;

	if (held < floor_of(space, class) || !charge(space, bytes, MAX(reserve, held)))
		return false;
	if (space->reserve == reserve)
		return true;

	/* A larger reserve may have been fitted without seeing these bytes. */
	space->used -= bytes;
	return false;
}

static int make_way(struct space *space, uint64_t floor)
{
	uint64_t room = minus(space->capacity, space->used);
	int r;

	if (space->held > room)
		return release_reserve(space, space->held - room, floor);
	if (space->held >= floor)
		return 0;

	r = fit_reserve(space);
	if (r < 0)
		return r;
	return space->held >= floor ? 0 : -ENOSPC;
}

/* Counts `bytes`, if the capacity and the state of the reserve let `class` write them. */
static int admit(struct space *space, uint64_t bytes, enum space_class class)
{
	uint64_t floor;
	int r;

	if (admit_quickly(space, bytes, class))
		return 0;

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

static int retry_from_reserve(struct space *space, const struct attempt *attempt,
			      enum space_class class)
{
	uint64_t floor;
	int r;

	WITH_MUTEX(&space->mutex);
	floor = floor_of(space, class);
	if (space->held < floor)
		return -ENOSPC;

	/* Once even at the floor: another writer may have made room meanwhile. */
	do {
		r = release_reserve(space, attempt->bytes, floor);
		if (r == 0)
			r = attempt->run(attempt);
		else
			break;
	} while (r == -ENOSPC && space->held > floor);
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

	return perform(space, &attempt, class, dirtied);
}

/* ---- Reporting ---- */

static int survey(struct space *space, enum space_class class, struct lsm_space *ret)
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
	room = MIN(host.available + space->held, minus(space->capacity, used));
	*ret = (struct lsm_space){
		.total = space->capacity == UINT64_MAX ? used + room : space->capacity,
		.used = used,
		.available = minus(room, floor_of(space, class)),
	};
	return 0;
}

int space_room(struct space *space, enum space_class class, uint64_t *ret)
{
	struct lsm_space report;
	int r = survey(space, class, &report);

	if (r == 0)
		*ret = report.available;
	return r;
}

int space_report(struct space *space, struct lsm_space *ret)
{
	return survey(space, SPACE_ORDINARY, ret);
}
