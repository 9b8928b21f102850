#include "engine/model/run.h"

#include "env/space.h"

#include <stdio.h>

#define STORE_PATH "model"
/* Besides the two manifests, which take a little for each change since they were rewritten. */
#define EMPTY_STORE_BYTES_MAX (16 * KIB)

static uint64_t read_clock(void *context)
{
	return ((struct run *)context)->clock_ns;
}

static void read_entropy(void *context, void *bytes, size_t size)
{
	struct random random = { ((struct run *)context)->entropy++ };

	random.state = random_next(&random);
	random_fill(&random, bytes, size);
}

static void on_event(void *context, const struct lsm_event *event)
{
	if (event->kind == LSM_EVENT_WARNING) {
		fprintf(stderr, "warning from the store: %s\n", event->text);
		((struct run *)context)->warnings++;
	}
}

void open_store(struct run *run, bool read_only)
{
	struct lsm_options options = run->options;
	struct lsm_error error;

	options.read_only = read_only;
	if (lsm_open(STORE_PATH, &options, &run->db, &error) < 0)
		fail_msg("%s", error.message);
}

static void release_handles(struct run *run)
{
	for (size_t i = 0; i < RUN_BATCHES; i++)
		open_batch_release(&run->batches[i]);
	for (size_t i = 0; i < RUN_TRANSACTIONS; i++)
		transaction_release(&run->transactions[i]);
	for (size_t i = 0; i < RUN_VALUES; i++)
		held_value_release(&run->values[i]);
	for (size_t i = 0; i < RUN_ITERATORS; i++)
		walk_release(&run->walks[i]);
	for (size_t i = 0; i < RUN_SNAPSHOTS; i++)
		moment_release(&run->snapshots[i]);
}

void close_store(struct run *run)
{
	struct lsm_stats stats;

	release_handles(run);
	lsm_stats(run->db, &stats);
	run->flushes += stats.flushes;
	run->compactions += stats.compactions;
	run->reclamations += stats.reclamations;

	assert_ok(lsm_failure(run->db));
	assert_ok(lsm_close(TAKE(run->db)));
	assert_int_equal(run->warnings, 0);
}

void run_start(struct run *run, uint64_t seed)
{
	run->random.state = seed;
	run->entropy = random_next(&run->random);
	run->clock_ns = NS_PER_S;
	key_set_init(&run->keys, &run->random, (size_t)60 << run_below(run, 5));
	run->model = model_new(&run->keys);

	assert_ok(memory_storage_new(&run->options.storage));
	run->options.trees = run->trees;
	run->options.tree_count = MODEL_TREES;
	run->options.on_event = on_event;
	run->options.event_context = run;
	if (run->options.manual)
		run->options.environment =
			(struct lsm_environment){ read_clock, read_clock, read_entropy, run };

	run->options.create = true;
	open_store(run, false);
	run->options.create = false;
}

void step_background(struct run *run)
{
	run->clock_ns += run_below(run, run_one_in(run, 8) ? 3600 * NS_PER_S : 300 * NS_PER_MS);

	for (size_t steps = run_below(run, 5); run->options.manual && steps > 0; steps--)
		assert_in_range(lsm_step(run->db), 0, 1);
}

void step_upkeep(struct run *run)
{
	size_t choice = run_below(run, 10);

	if (choice == 0) {
		assert_ok(lsm_compact(run->db));
	} else if (choice < 3) {
		assert_ok(lsm_settle(run->db));
	} else if (choice < 8) {
		assert_ok(lsm_flush(run->db));
	} else {
		assert_ok(lsm_sync(run->db));
		mark_safe(run);
	}
}

/* The store may have lost its last buffered batches, but only the last, and each as a whole. */
static void adopt_what_survived(struct run *run)
{
	struct lsm_error difference;

	while (run->unsafe_count > 0 && !model_matches(run->model, run->db, NULL, &difference)) {
		model_free(run->model);
		run->model = run->unsafe[--run->unsafe_count];
	}
	mark_safe(run);
}

void expect_reopened(struct run *run)
{
	adopt_what_survived(run);
	expect_contents(run, (struct moment){ .model = run->model });
	expect_named_snapshots(run);
	assert_true(lsm_sequence(run->db) >= run->sequence);
	run->sequence = lsm_sequence(run->db);
}

static void visit_read_only(struct run *run)
{
	struct lsm_storage *storage = run->options.storage;
	uint64_t changes = memory_storage_calls(storage, CALLS_CHANGING);

	open_store(run, true);
	expect_reopened(run);
	step_get(run);
	step_short_walk(run);
	assert_int_equal(lsm_delete(run->db, 0, "", 0, NULL), -EROFS);
	close_store(run);
	assert_int_equal(memory_storage_calls(storage, CALLS_CHANGING), changes);
}

void step_reopen(struct run *run)
{
	struct lsm_storage *image = NULL;

	if (run_one_in(run, 2))
		assert_ok(memory_storage_crash(run->options.storage, CRASH_PROCESS, 0, &image));
	close_store(run);

	if (image) {
		storage_free(run->options.storage);
		run->options.storage = image;
		if (run->unsafe_count > 0)
			run->sequence = 0;
	} else {
		mark_safe(run);
	}

	if (run_one_in(run, 3))
		visit_read_only(run);
	open_store(run, false);
	expect_reopened(run);
}

struct census {
	struct lsm_storage *storage;
	uint64_t bytes;
};

static int count_file(void *context, const char *name)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	struct census *census = context;

	if (is_reserve_name(name) || strncmp(name, "MANIFEST", 8) == 0)
		return 0;
	assert_ok(memory_storage_get(census->storage, name, &bytes));
	census->bytes += bytes.size;
	return 0;
}

static void expect_space_returns(struct run *run)
{
	struct census census = { .storage = run->options.storage };

	release_handles(run);
	delete_named_snapshots(run);
	delete_everything(run);
	assert_ok(lsm_settle(run->db));
	expect_contents(run, (struct moment){ .model = run->model });

	assert_ok(storage_list(census.storage, count_file, &census));
	assert_in_range(census.bytes, 0, EMPTY_STORE_BYTES_MAX);
}

void run_finish(struct run *run)
{
	expect_contents(run, (struct moment){ .model = run->model });
	expect_named_snapshots(run);
	expect_space_returns(run);
	step_reopen(run);
	close_store(run);

	storage_free(run->options.storage);
	model_free(run->model);
	key_set_release(&run->keys);
}
