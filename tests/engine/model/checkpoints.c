#include "engine/model/run.h"

#define KEPT_KEYS_MAX 3

/* A named snapshot to go back to, and the state that doing so gives. */
struct target {
	const struct named_snapshot *named; /* NULL for the present */
	struct lsm_key keep[KEPT_KEYS_MAX];
	size_t keep_count;
	struct model *model;
};

static struct target pick_target(struct run *run)
{
	const struct named_snapshot *named = &run->names[run_below(run, RUN_NAMES)];
	struct target target = { .named = named->model ? named : NULL };
	struct model *model = model_copy(named->model ?: run->model);

	for (size_t count = run_below(run, KEPT_KEYS_MAX + 1); count > 0; count--) {
		unsigned tree = (unsigned)run_below(run, MODEL_TREES);
		size_t key = key_set_pick(&run->keys, &run->random);
		struct slice name = model_key(run->model, key);

		target.keep[target.keep_count++] = (struct lsm_key){ tree, name.data, name.size };
		model_apply(model,
			    &(struct operation){ OPERATION_PUT, tree, key,
						 .value = model_get(run->model, tree, key) });
	}
	target.model = model;
	return target;
}

static bool is_later(const struct named_snapshot *named, const struct target *target)
{
	return target->named && named->model && named->info.sequence > target->named->info.sequence;
}

static void adopt_target(struct run *run, const struct target *target)
{
	for (size_t i = 0; i < RUN_NAMES; i++)
		if (is_later(&run->names[i], target))
			model_free(TAKE(run->names[i].model));
	model_free(run->model);
	run->model = target->model;
	mark_safe(run);
}

/* What the source does while its files are being shared must not show in the checkpoint. */
static int disturb_source(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
	struct run *run = context;

	assert_true(done_bytes <= total_bytes);
	if (done_bytes == 0 && run_one_in(run, 3)) {
		delete_everything(run);
		assert_ok(lsm_compact(run->db));
	}
	return 0;
}

/* The run goes on in the checkpoint, after a power loss there, and the source is removed. */
void step_checkpoint(struct run *run)
{
	static const struct memory_fault other_device = { CALL_LINK, .persistent = true,
							  .outcome.error = -EXDEV };
	struct target target = pick_target(run);
	struct lsm_checkpoint_options options = {
		.snapshot = target.named ? target.named->info.name : NULL,
		.keep = target.keep,
		.keep_count = target.keep_count,
		.progress = disturb_source,
		.progress_context = run,
	};
	uint64_t sequence = lsm_sequence(run->db);
	struct lsm_error error;

	if (run_one_in(run, 3))
		memory_storage_set_fault(run->options.storage, &other_device);
	assert_ok(memory_storage_new(&options.storage));
	if (lsm_checkpoint(run->db, NULL, &options, &error) < 0)
		fail_msg("%s", error.message);

	expect_contents(run, (struct moment){ .model = run->model });
	close_store(run);
	storage_free(run->options.storage);
	assert_ok(memory_storage_crash(options.storage, CRASH_DROP_ALL, 0, &run->options.storage));
	storage_free(options.storage);

	adopt_target(run, &target);
	run->sequence = sequence;
	open_store(run, false);
	expect_reopened(run);
}

void step_rollback(struct run *run)
{
	struct target target = pick_target(run);
	struct lsm_rollback_options options = { .keep = target.keep,
						.keep_count = target.keep_count };
	struct lsm_error error;

	if (!target.named) {
		model_free(target.model);
		return;
	}
	close_store(run);

	options.snapshot = target.named->info.name;
	for (size_t i = 0; i < RUN_NAMES && !options.discard_later; i++) {
		if (is_later(&run->names[i], &target)) {
			assert_int_equal(lsm_rollback(NULL, &run->options, &options, NULL),
					 -EEXIST);
			options.discard_later = true;
		}
	}
	if (lsm_rollback(NULL, &run->options, &options, &error) < 0)
		fail_msg("%s", error.message);

	adopt_target(run, &target);
	open_store(run, false);
	expect_reopened(run);
}
