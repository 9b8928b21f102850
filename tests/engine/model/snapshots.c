#include "engine/model/run.h"

static const char *const names[RUN_NAMES] = { "a", "before the upgrade", "\xff\x01" };

void moment_release(struct moment *moment)
{
	if (moment->snapshot)
		lsm_snapshot_release(TAKE(moment->snapshot));
	model_free(TAKE(moment->model));
}

static void expect_info(const struct lsm_snapshot_info *a, const struct lsm_snapshot_info *b)
{
	assert_string_equal(a->name, b->name);
	assert_int_equal(a->id, b->id);
	assert_int_equal(a->sequence, b->sequence);
	assert_int_equal(a->created_ns, b->created_ns);
}

/* Has no snapshot if the name is free. */
static struct moment open_named(struct run *run, size_t index)
{
	const struct named_snapshot *named = &run->names[index];
	struct lsm_snapshot_info info;
	struct moment moment = { 0 };

	assert_int_equal(lsm_snapshot_open(run->db, names[index], &moment.snapshot, &info),
			 named->model != NULL);
	if (named->model) {
		expect_info(&info, &named->info);
		assert_int_equal(lsm_snapshot_sequence(moment.snapshot), info.sequence);
		moment.model = model_copy(named->model);
	}
	return moment;
}

void step_snapshot(struct run *run)
{
	struct moment *moment = &run->snapshots[run_below(run, RUN_SNAPSHOTS)];

	if (moment->snapshot) {
		if (run_one_in(run, 3))
			expect_contents(run, *moment);
		moment_release(moment);
	} else if (run_one_in(run, 3)) {
		*moment = open_named(run, run_below(run, RUN_NAMES));
	} else {
		assert_ok(lsm_snapshot_new(run->db, &moment->snapshot));
		assert_int_equal(lsm_snapshot_sequence(moment->snapshot), lsm_sequence(run->db));
		moment->model = model_copy(run->model);
	}
}

void expect_named_snapshots(struct run *run)
{
	CLEANUP(freep) struct lsm_snapshot_info *list = NULL;
	size_t count, expected_count = 0;

	assert_ok(lsm_snapshot_list(run->db, &list, &count));
	for (size_t i = 0; i < RUN_NAMES; i++) {
		CLEANUP(moment_release) struct moment moment = open_named(run, i);
		size_t older = 0;

		if (!moment.snapshot)
			continue;
		expect_contents(run, moment);

		for (size_t j = 0; j < RUN_NAMES; j++)
			older += run->names[j].model &&
				 run->names[j].info.id < run->names[i].info.id;
		assert_true(older < count);
		expect_info(&list[older], &run->names[i].info);
		expected_count++;
	}
	assert_int_equal(count, expected_count);
}

static void delete_named(struct run *run, size_t index)
{
	assert_int_equal(lsm_snapshot_delete(run->db, names[index]),
			 run->names[index].model ? 0 : -ENOENT);
	model_free(TAKE(run->names[index].model));
}

void delete_named_snapshots(struct run *run)
{
	for (size_t i = 0; i < RUN_NAMES; i++)
		delete_named(run, i);
}

void step_named_snapshot(struct run *run)
{
	size_t index = run_below(run, RUN_NAMES);
	struct named_snapshot *named = &run->names[index];

	if (run_one_in(run, 2)) {
		delete_named(run, index);
	} else if (named->model) {
		assert_int_equal(lsm_snapshot_create(run->db, names[index], NULL), -EEXIST);
	} else {
		assert_ok(lsm_snapshot_create(run->db, names[index], &named->info));
		assert_true(named->info.id > run->last_snapshot_id);
		run->last_snapshot_id = named->info.id;
		named->model = model_copy(run->model);
		mark_safe(run);
	}
}
