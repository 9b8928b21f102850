#include "check/protect.h"

#include "check/readmit.h"
#include "check/soundness.h"
#include "format/heal.h"
#include "format/parity.h"
#include "version/pin.h"

/* A round keeps the store's files from being removed, so it ends after reading about this much. */
#define ROUND_BYTES (64 * MIB)
/* Enough for all that the last flush has sealed, and little enough for an unmount to wait for. */
#define CLOSING_BYTES (512 * MIB)
/* What opening a file costs a round. */
#define VISIT_BYTES (64 * KIB)
#define RETRY_NS (10 * NS_PER_S)
/* Parity for old files leaves the user room for this many segments. */
#define SEGMENTS_OF_ROOM 4

/* A pack, or a segment that does not verify by itself. They share one pass over the tables. */
struct waiting_file {
	struct value_file *values;
	struct sector_sums sums;
};

struct round {
	struct lsm *db;
	struct env *env;
	struct pin pin;
	bool closing;
	uint64_t budget, spent;
	bool achieved, failed;

	struct waiting_file *waiting;
	size_t waiting_count, waiting_capacity;
};

static void round_release(struct round *round)
{
	for (size_t i = 0; i < round->waiting_count; i++)
		sector_sums_release(&round->waiting[i].sums);
	free(round->waiting);
	pin_release(&round->pin);
}

static bool is_over(const struct round *round)
{
	return round->spent >= round->budget || env_writable(round->env) < 0 ||
	       (!round->closing && env_is_closing(round->env));
}

static void spend(struct round *round, uint64_t bytes)
{
	round->spent += VISIT_BYTES + bytes;
	rate_limiter_wait(round->env->limiter, bytes);
}

static int find_room(const struct round *round, uint64_t bytes)
{
	uint64_t room = 0;

	return space_room(round->env->space, SPACE_ORDINARY, &room) ?: room < bytes ? -ENOSPC : 0;
}

/* ---- Making parity ---- */

/* Without the option, a file keeps what it has. */
static unsigned percent_wanted(const struct round *round, struct store_file *file)
{
	unsigned percent = parity_percent_for(round->env, store_file_identity(file)->kind);

	if (env_tuned(round->env)->parity == 0)
		return MAX(percent, store_file_health(file)->parity_percent);
	return percent;
}

static int write_parity(struct round *round, struct store_file *file, struct sector_sums *sums)
{
	struct store_health *store = store_health_of(file);
	struct parity_job job = { file, NULL, sums, percent_wanted(round, file), .durable = true };
	int r;

	/* If its verification was healed, the bytes on the disk are still wrong. */
	WITH_MUTEX(&store->mutex);
	if (store_file_health(file)->suspect || heal_is_evicted(file) || job.percent == 0)
		return 0;

	r = store_file_pin(file, &job.handle);
	if (r < 0)
		return r;

	r = parity_write(&job);
	if (store_file_identity(file)->kind != FILE_TABLE && env_drops_behind(round->env))
		file_drop_cache(job.handle, 0);
	store_file_unpin(file);
	round->achieved |= r == 0;
	return r;
}

static int refuse_values(void *context, const struct lsm_problem *problem)
{
	return problem->severity == LSM_SEVERITY_ERROR ? -EUCLEAN : 0;
}

static int verify_by_tables(const struct round *round, const struct waiting_file *files,
			    size_t count)
{
	CLEANUP(check_release)
	struct check check = { .db = round->db, .how.on_problem = refuse_values };
	CLEANUP(freep) struct value_file **values = calloc(count, sizeof(*values));

	if (!values)
		return -ENOMEM;

	for (size_t i = 0; i < count; i++)
		values[i] = files[i].values;
	return check_by_tables(&check, round->pin.read_state->version, values, count);
}

/* A file that does not verify is not tried again, unless it is replaced. */
static void note_result(struct round *round, struct store_file *file, int r)
{
	if (r == -EUCLEAN || r == -ESTALE || r == -EBADMSG)
		store_file_health(file)->parity = PARITY_REFUSED;
	else
		round->failed |= r < 0;
}

static void finish_waiting(struct round *round)
{
	int all = verify_by_tables(round, round->waiting, round->waiting_count);

	for (size_t i = 0; i < round->waiting_count; i++) {
		struct waiting_file *w = &round->waiting[i];
		int r = all < 0 && round->waiting_count > 1 ? verify_by_tables(round, w, 1) : all;

		note_result(round, w->values->file,
			    r ?: write_parity(round, w->values->file, &w->sums));
	}
}

/* `values` is NULL for a table. */
static int add_parity(struct round *round, struct store_file *file, struct value_file *values)
{
	CLEANUP(sector_sums_release) struct sector_sums sums = { 0 };
	size_t size = (size_t)store_file_size(file);
	CLEANUP(freep) uint8_t *bytes = malloc(size);
	int r = bytes ? store_file_read(file, 0, bytes, size) : -ENOMEM;

	spend(round, size);
	if (r != 0)
		return r == -EIO ? -EUCLEAN : r;

	sector_sums_add(&sums, slice_of(bytes, size));
	r = file_is_sound(file, slice_of(bytes, size), NULL);
	if (r != 0)
		return r < 0 ? r : write_parity(round, file, &sums);
	if (ARRAY_RESERVE(round->waiting, round->waiting_capacity, round->waiting_count + 1) < 0)
		return -ENOMEM;

	round->waiting[round->waiting_count++] = (struct waiting_file){ values, sums };
	sums = (struct sector_sums){ 0 };
	return 0;
}

/* ---- What each file needs ---- */

static int replace(struct round *round, struct store_file *file)
{
	struct heal_report report = { 0 };
	int r = store_file_health(file)->suspect ? find_room(round, store_file_size(file)) : 0;

	if (r == 0) {
		spend(round, store_file_size(file));
		r = heal_file(file, &report);
	}
	round->achieved |= report.replaced;
	return r;
}

/* Only a table's is written unsynced, so only that can be torn, and is read whole. */
static int check_parity(struct round *round, struct store_file *file)
{
	CLEANUP(parity_close) struct parity_reader reader = { 0 };
	struct store_health *store = store_health_of(file);
	struct file_health *health = store_file_health(file);
	bool is_table = store_file_identity(file)->kind == FILE_TABLE;
	uint64_t size = 0;
	int r;

	WITH_MUTEX(&store->mutex);
	r = parity_open(&reader, file);
	for (uint64_t i = 0; r > 0 && is_table && i < parity_group_count(reader.shape); i++)
		r = parity_load_stored(&reader, i) ?: 1;
	if (r >= 0 && reader.parity)
		r = file_size(reader.parity, &size) ?: r;
	if (r < 0)
		return r;

	round->spent += VISIT_BYTES + (is_table ? size : 0);
	store_file_count_parity(file, reader.parity ? MAX(size, 1) : 0);
	health->parity_percent = r > 0 ? reader.shape.percent : 0;
	health->parity = r > 0 && !reader.parity_damaged && size == parity_size(reader.shape)
				 ? PARITY_SOUND
				 : PARITY_DAMAGED;
	return 0;
}

static int remove_parity(struct round *round, struct store_file *file)
{
	struct store_health *store = store_health_of(file);

	WITH_MUTEX(&store->mutex);
	round->achieved = true;
	round->spent += VISIT_BYTES;
	return store_file_remove_parity(file);
}

static bool lacks_parity(struct store_file *file, unsigned percent)
{
	const struct file_health *health = store_file_health(file);
	enum parity_state state = health->parity;

	if (percent == 0 || health->suspect || store_file_size(file) == 0)
		return false;
	if (state == PARITY_SOUND)
		return health->parity_percent != percent;
	return state == PARITY_ABSENT || state == PARITY_DAMAGED;
}

/* The parity that it has may be what is needed to heal it. */
static int renew_parity(struct round *round, struct store_file *file, struct value_file *values,
			unsigned percent)
{
	struct parity_shape shape = parity_shape_for(file, percent);
	int r = find_room(round, parity_size(shape) +
					 SEGMENTS_OF_ROOM * env_tuned(round->env)->segment_size);

	if (r == 0 && store_file_health(file)->parity_size > 0)
		r = replace(round, file);
	return r < 0 || store_file_health(file)->suspect ? r : add_parity(round, file, values);
}

static int tend(struct round *round, struct store_file *file, struct value_file *values)
{
	struct file_health *health = store_file_health(file);
	bool drops_parity = health->parity_size > 0 && percent_wanted(round, file) == 0 &&
			    env_tuned(round->env)->parity != 0;
	unsigned percent;
	int r = 0;

	if (heal_is_evicted(file))
		return health->parity_size > 0 ? remove_parity(round, file) : 0;
	/* Parity that is to go may first be needed. */
	if ((health->suspect || drops_parity) && !health->beyond_healing)
		r = replace(round, file);
	if (r == 0 && drops_parity && !health->suspect)
		r = remove_parity(round, file);
	if (r == 0 && health->parity == PARITY_UNCHECKED && !round->closing)
		r = check_parity(round, file);

	percent = percent_wanted(round, file);
	return r == 0 && lacks_parity(file, percent) ? renew_parity(round, file, values, percent)
						     : r;
}

/* ---- Rounds ---- */

/* Tables first, since they hold every name. */
static void tend_all(struct round *round)
{
	const struct version *version = round->pin.read_state->version;

	for (size_t i = 0; i < version->table_count && !is_over(round); i++) {
		struct store_file *file = version->tables[i].handle->file;

		note_result(round, file, tend(round, file, NULL));
	}
	for (size_t i = round->pin.value_count; i-- > 0 && !is_over(round);) {
		struct value_file *values = round->pin.values[i];

		note_result(round, values->file, tend(round, values->file, values));
	}
	if (round->waiting_count > 0)
		finish_waiting(round);
}

static int run_round(struct lsm *db, bool closing)
{
	CLEANUP(round_release)
	struct round round = { db, db_env(db), .closing = closing,
			       .budget = closing ? CLOSING_BYTES : ROUND_BYTES };
	struct store_health *health = file_set_health(round.env->files);

	health->work_due = false;
	health->retry_ns = 0;
	round.failed = version_set_pin_committed(db_versions(db), &round.pin) < 0;
	if (!round.failed)
		tend_all(&round);
	if (!closing && readmit_from_backup(db) < 0)
		round.failed = true;

	if (round.failed)
		health->retry_ns = env_now_ns(round.env) + RETRY_NS;
	if (is_over(&round) && (round.achieved || !round.failed))
		health->work_due = true;
	return round.achieved || health->work_due;
}

static int run_job(void *db)
{
	return run_round(db, false);
}

/* ---- For a reclamation ---- */

static int ignore_problem(void *context, const struct lsm_problem *problem)
{
	return 0;
}

/* It spares a pass over the tables. */
static bool is_sound_segment(struct store_file *file)
{
	size_t size = (size_t)store_file_size(file);
	CLEANUP(freep) uint8_t *bytes = NULL;

	if (store_file_identity(file)->kind == FILE_SEGMENT)
		bytes = malloc(size);
	return bytes && store_file_read(file, 0, bytes, size) == 0 &&
	       file_is_sound(file, slice_of(bytes, size), NULL) > 0;
}

static int read_live(void *db, struct value_file *const *files, size_t count)
{
	CLEANUP(version_unrefp) struct version *version = version_set_current(db_versions(db));
	CLEANUP(check_release) struct check check = { .db = db, .how.on_problem = ignore_problem };
	CLEANUP(freep) struct value_file **doubtful = calloc(count, sizeof(*doubtful));
	size_t doubtful_count = 0;

	if (!doubtful)
		return -ENOMEM;

	for (size_t i = 0; i < count; i++)
		if (!is_sound_segment(files[i]->file))
			doubtful[doubtful_count++] = files[i];
	return check_by_tables(&check, version, doubtful, doubtful_count);
}

void protect_attach(struct lsm *db)
{
	struct store_health *health = file_set_health(db_env(db)->files);

	health->job_context = db;
	health->job = run_job;
	health->read_live = read_live;
	health->work_due = true;
}

void protect_finish(struct lsm *db)
{
	const struct store_health *health = file_set_health(db_env(db)->files);

	if (env_writable(db_env(db)) == 0 && (health->work_due || health->retry_ns > 0))
		(void)run_round(db, true);
}
