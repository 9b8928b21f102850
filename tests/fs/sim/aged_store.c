/* The store with a history that trials start from. */
#include "fs/sim/trial.h"

#include "env/env.h"
#include "fs_snapshot.h"
#include "support/memory_fixture.h"

void trial_drop_holds(struct fs *fs, struct model *model)
{
	for (size_t i = 0; i < model->count; i++) {
		struct model_node *node = model->nodes[i];

		if (fs && node->holds > 0)
			fs_forget(fs, node_ino(node), node->holds);
		node->holds = 0;
	}
	model_collect(model);
}

static void take_snapshot(struct aged_store *store, unsigned name)
{
	struct lsm_snapshot_info info = { 0 };
	struct sim *sim = store->sim;

	sim_toggle_snapshot(sim, name);
	if (!sim_is_working(sim))
		return;

	while (strcmp(info.name, model_name(name)) != 0)
		assert_true(fs_snapshot_next(sim->fs, info.id, &info));
	store->snapshots[name] = model_copy(sim->model);
	trial_drop_holds(NULL, store->snapshots[name]);
	store->sequences[name] = info.sequence;
}

/* The host has long written parity out by the time that a file is harmed. */
static int sync_parity(void *storage, const char *name)
{
	CLEANUP(file_closep) struct file *file = NULL;
	int r;

	if (!strstr(name, ".parity"))
		return 0;

	r = storage_open(storage, name, OPEN_READ, &file) ?: file_sync(file);
	return r ?: storage_sync(storage);
}

struct aged_store *aged_store_new(const struct sim_setting *setting, uint64_t seed)
{
	struct aged_store *store = calloc(1, sizeof(*store));
	unsigned snapshots = seed % SIM_SNAPSHOTS;
	struct sim *sim;

	assert_non_null(store);
	store->plan = (struct sim_plan){
		.setting = setting,
		.lacks_parity = test_setting("LSM_PARITY", 0) == 0,
		.workload = { .inodes = 30 + seed % 3 * 20,
			      .write_max = 8 * KIB,
			      .few_reads = true },
	};
	store->sim = sim = sim_new(&store->plan, seed, &store->outcome);

	sim_open(sim);
	sim_run(sim, 400);
	for (unsigned name = 0; name < SIM_SNAPSHOTS - 1; name++) {
		if (name < snapshots)
			take_snapshot(store, name);
		sim_run(sim, 100);
		if (name == 1)
			sim_upkeep(sim, lsm_compact);
	}
	sim_close(sim);
	assert_ok(storage_list(sim->storage, sync_parity, sim->storage));
	assert_string_equal(store->outcome.failure.message, "");
	return store;
}

void aged_store_free(struct aged_store *store)
{
	for (size_t i = 0; i < SIM_SNAPSHOTS; i++)
		model_freep(&store->snapshots[i]);
	sim_free(store->sim);
	free(store);
}
