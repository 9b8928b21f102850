/* When a sync waits for company, and when writers are slowed down. */
#include "log/sync_group.h"
#include "store_fixture.h"
#include "write/controller.h"
#include "write/spin.h"

#include <sched.h>

#define WRITERS 6

/* Runs a sync from 1000 to 2000 for one caller, while `latecomers` arrive. */
static struct sync_group after_a_sync(unsigned latecomers)
{
	struct sync_group group = { 0 };

	sync_group_join(&group, 1);
	assert_int_equal(sync_group_patience_ns(&group, 1000), 0);
	sync_group_begin(&group, 1, 1000);
	for (unsigned i = 0; i < latecomers; i++)
		sync_group_join(&group, 2 + i);
	sync_group_end(&group, 1000, 2000);
	return group;
}

static void a_lone_caller_never_waits(void **state)
{
	struct sync_group group = after_a_sync(0);

	sync_group_join(&group, 2);
	assert_int_equal(sync_group_patience_ns(&group, 2000), 0);
}

static void a_sync_waits_until_all_are_back(void **state)
{
	struct sync_group group = after_a_sync(3);

	assert_int_equal(sync_group_patience_ns(&group, 2100), 400);
	sync_group_join(&group, 5);
	assert_int_equal(sync_group_patience_ns(&group, 2100), 0);
}

static void a_caller_that_stays_away_is_waited_for_once(void **state)
{
	struct sync_group group = after_a_sync(1);

	assert_int_equal(sync_group_patience_ns(&group, 2500), 0);
	sync_group_begin(&group, 2, 2500);
	sync_group_end(&group, 2500, 3500);
	sync_group_join(&group, 3);
	assert_int_equal(sync_group_patience_ns(&group, 3500), 0);
}

/* Whether a third write of 256 KiB may go on during the last of some syncs. */
static bool admits_bulk(unsigned syncs, uint64_t gap_ns)
{
	struct sync_group group = { 0 };
	uint64_t now_ns = NS_PER_S;

	for (unsigned i = 0; i < syncs; i++) {
		sync_group_end(&group, now_ns, now_ns);
		now_ns += gap_ns;
		sync_group_begin(&group, i, now_ns);
	}
	assert_true(sync_group_admit(&group, 256 * KIB) && sync_group_admit(&group, 256 * KIB));
	return sync_group_admit(&group, 256 * KIB);
}

static void bulk_writes_yield_only_to_a_streak_of_syncs(void **state)
{
	assert_false(admits_bulk(10, NS_PER_MS));
	assert_true(admits_bulk(2, NS_PER_MS));
	assert_true(admits_bulk(10, NS_PER_S));
}

struct writer_thread {
	pthread_t id;
	struct lsm *db;
	unsigned first, acknowledged;
};

static void *put_until_refused(void *argument)
{
	struct lsm_write_options synced = { .durability = LSM_DURABILITY_SYNC };
	struct writer_thread *w = argument;

	while (lsm_put(w->db, 0, numbered_key(w->first + w->acknowledged).text, NUMBERED_KEY_SIZE,
		       "", 0, &synced) == 0)
		w->acknowledged++;
	return NULL;
}

/* So that others arrive during a sync, on however few cores. */
static void yield_in_syncs(void *context, const struct memory_call *call,
			   struct memory_outcome *outcome)
{
	if (call->kind == CALL_SYNC)
		sched_yield();
}

static void a_failed_sync_releases_a_group_and_loses_nothing_acknowledged(void **state)
{
	struct store_fixture *f = *state;
	struct writer_thread writers[WRITERS];
	struct lsm_storage *image;

	memory_storage_set_hook(f->storage, yield_in_syncs, NULL);
	memory_storage_set_fault(f->storage, &(struct memory_fault){ CALL_SYNC, ".log", 100,
								     .outcome.error = -EIO });
	for (unsigned i = 0; i < WRITERS; i++) {
		writers[i] = (struct writer_thread){ .db = f->db, .first = 1000 * i };
		assert_int_equal(
			pthread_create(&writers[i].id, NULL, put_until_refused, &writers[i]), 0);
	}
	for (unsigned i = 0; i < WRITERS; i++)
		pthread_join(writers[i].id, NULL);

	assert_ok(memory_storage_crash(f->storage, CRASH_DROP_ALL, 0, &image));
	assert_int_equal(lsm_close(TAKE(f->db)), -EIO);
	storage_free(f->storage);
	f->options.storage = f->storage = image;
	assert_ok(lsm_open(NULL, &f->options, &f->db, NULL));

	for (const struct writer_thread *w = writers; w < writers + WRITERS; w++)
		for (unsigned n = w->first; n < w->first + w->acknowledged; n++) {
			CLEANUP(lsm_value_release) struct lsm_value value = { 0 };

			assert_int_equal(lsm_get(f->db, NULL, 0, numbered_key(n).text,
						 NUMBERED_KEY_SIZE, &value),
					 1);
		}
}

#define SMALL_VALUE_SIZE 2000
#define SMALL_PUTS 400

struct small_writer {
	pthread_t id;
	struct lsm *db;
	atomic_uint puts;
	unsigned puts_in_sync;
	bool started;
};

static void *put_small_values(void *argument)
{
	static const char value[SMALL_VALUE_SIZE];
	struct small_writer *w = argument;

	while (w->puts < SMALL_PUTS && lsm_put(w->db, 0, numbered_key(w->puts).text,
					       NUMBERED_KEY_SIZE, value, sizeof(value), NULL) == 0)
		w->puts++;
	return NULL;
}

static void write_during_sync(void *context, const struct memory_call *call,
			      struct memory_outcome *outcome)
{
	struct small_writer *w = context;

	if (call->kind != CALL_SYNC || w->started)
		return;

	w->started = true;
	assert_int_equal(pthread_create(&w->id, NULL, put_small_values, w), 0);
	while (w->puts < SYNC_STRETCH_SIZE / SMALL_VALUE_SIZE)
		sched_yield();
	for (unsigned i = 0; i < 500 && w->puts < SMALL_PUTS; i++)
		sched_yield();
	w->puts_in_sync = w->puts;
}

static uint64_t stopped_clock(void *context)
{
	return NS_PER_S;
}

static void small_writes_yield_to_a_streak_of_syncs(void **state)
{
	struct store_fixture *f = *state;
	struct small_writer writer = { 0 };

	f->options.environment.monotonic_ns = stopped_clock;
	store_reopen(f);
	writer.db = f->db;
	for (unsigned i = 0; i <= SYNC_STREAK_MIN; i++) {
		store_put(f->db, i, 0, 1);
		assert_ok(lsm_sync(f->db));
	}

	store_put(f->db, 0, 0, 1);
	memory_storage_set_hook(f->storage, write_during_sync, &writer);
	assert_ok(lsm_sync(f->db));
	pthread_join(writer.id, NULL);
	memory_storage_set_hook(f->storage, NULL, NULL);

	assert_in_range(writer.puts_in_sync, 1, 2 * SYNC_STRETCH_SIZE / SMALL_VALUE_SIZE + 1);
	assert_int_equal(writer.puts, SMALL_PUTS);
}

#define LOAD_BATCHES 80
#define LOAD_BATCH_KEYS 1000

static uint64_t stalls_of(struct lsm *db)
{
	struct lsm_stats stats;

	lsm_stats(db, &stats);
	return stats.stalls;
}

static void a_bulk_load_stalls_before_any_other_writer(void **state)
{
	const struct lsm_write_options buffered = { .durability = LSM_DURABILITY_BUFFER };
	static const char value[32];
	struct store_fixture *f = *state;
	struct lsm_batch *batch;

	assert_ok(lsm_batch_new(f->db, &batch));
	for (unsigned i = 0; i < LOAD_BATCHES; i++) {
		uint64_t stalls;

		for (unsigned j = 0; j < LOAD_BATCH_KEYS; j++)
			lsm_batch_put(batch, 0, numbered_key(i * LOAD_BATCH_KEYS + j).text,
				      NUMBERED_KEY_SIZE, value, sizeof(value));
		assert_ok(lsm_write(f->db, batch, &buffered));

		stalls = stalls_of(f->db);
		store_put(f->db, i, 0, 1);
		assert_int_equal(stalls_of(f->db), stalls);
	}
	lsm_batch_free(batch);
	assert_true(stalls_of(f->db) > 1);
}

static void writers_slow_down_as_level_0_fills(void **state)
{
	assert_int_equal(pace_step_ns(4, NS_PER_S), 0);
	for (size_t runs = LEVEL0_RUNS_TO_SLOW; runs < LEVEL0_RUNS_TO_STALL; runs++)
		assert_true(pace_step_ns(runs, NS_PER_S) > pace_step_ns(runs - 1, NS_PER_S));

	/* The last memtable before the stall lasts as long as a compaction. */
	assert_int_equal(pace_step_ns(LEVEL0_RUNS_TO_STALL - 1, NS_PER_S),
			 NS_PER_S / PACE_STEPS_PER_MEMTABLE);
	assert_in_range(pace_step_ns(100, UINT64_MAX), 1, NS_PER_S / 10);
}

static void a_short_compaction_does_not_erase_a_long_one(void **state)
{
	uint64_t estimate_ns = pace_estimate_ns(NS_PER_MS, NS_PER_S);

	assert_int_equal(estimate_ns, NS_PER_S);
	assert_in_range(pace_estimate_ns(estimate_ns, NS_PER_MS), NS_PER_S / 2, NS_PER_S);

	for (unsigned i = 0; i < 30; i++)
		estimate_ns = pace_estimate_ns(estimate_ns, NS_PER_MS);
	assert_int_equal(estimate_ns, NS_PER_MS);
}

/* How many of `commits` would not spin, if all but one in `period` had that outcome. */
static unsigned count_resting(enum spin_outcome outcome, unsigned period, unsigned commits)
{
	struct spin spin = { 0 };
	unsigned resting = 0;

	for (unsigned i = 0; i < commits; i++) {
		if (spin_is_resting(&spin))
			resting++;
		else
			spin_note(&spin, i % period == 0 ? SPIN_NEEDLESS : outcome);
	}
	return resting;
}

static void writers_spin_only_while_it_pays(void **state)
{
	struct spin stuck = { .busy = true };

	assert_int_equal(count_resting(SPIN_PAID, 4, 100000), 0);
	assert_in_range(count_resting(SPIN_PAID, 10, 100000), 95000, 99900);
	assert_in_range(count_resting(SPIN_IN_VAIN, 2, 100000), 95000, 99900);
	assert_int_equal(spin_while_busy(&stuck), SPIN_IN_VAIN);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(writers_spin_only_while_it_pays),
		cmocka_unit_test(a_lone_caller_never_waits),
		cmocka_unit_test(a_sync_waits_until_all_are_back),
		cmocka_unit_test(a_caller_that_stays_away_is_waited_for_once),
		cmocka_unit_test(bulk_writes_yield_only_to_a_streak_of_syncs),
		store_test(a_failed_sync_releases_a_group_and_loses_nothing_acknowledged),
		store_test(small_writes_yield_to_a_streak_of_syncs),
		store_test(a_bulk_load_stalls_before_any_other_writer),
		cmocka_unit_test(writers_slow_down_as_level_0_fills),
		cmocka_unit_test(a_short_compaction_does_not_erase_a_long_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
