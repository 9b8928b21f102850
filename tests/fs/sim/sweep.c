#include "fs/sim/sweep.h"

#define CALLS_NEEDING_SPACE (CALL_CREATE | CALL_WRITE | CALL_ALLOCATE | CALL_RENAME)

/* How long a run goes on once the fault has struck. */
#define STAGES_AFTER_FAULT 4

const struct sim_fault sim_faults[SIM_FAULTS] = {
	{ "eio", CALLS_ALL, { -EIO, LANDS_NOTHING, false }, NULL },
	{ "eio_half_done",
	  CALL_WRITE | CALL_ALLOCATE | CALLS_SYNCING,
	  { -EIO, LANDS_HALF, false },
	  NULL },
	{ "eio_all_done", CALL_WRITE | CALLS_SYNCING, { -EIO, LANDS_ALL, false }, NULL },
	{ "enospc", CALLS_NEEDING_SPACE, { -ENOSPC, LANDS_NOTHING, false }, NULL },
	{ "short_write", CALL_WRITE | CALL_ALLOCATE, { -ENOSPC, LANDS_HALF, false }, NULL },
	{ "enospc_all_done", CALL_WRITE, { -ENOSPC, LANDS_ALL, false }, NULL },
	{ "enospc_in_sync", CALLS_SYNCING, { -ENOSPC, LANDS_HALF, false }, NULL },
	{ .name = "enomem" },
};

static void make_requests(struct sim *sim, unsigned count)
{
	while (count-- > 0)
		sim_random_request(sim);
}

struct sim *sweep_prepare(const struct sim_plan *plan, uint64_t seed, struct sim_outcome *outcome)
{
	struct sim *sim = sim_new(plan, seed, outcome);

	sim_open(sim);
	make_requests(sim, 60);
	sim_upkeep(sim, lsm_compact);
	make_requests(sim, 15);
	sim_upkeep(sim, lsm_flush);
	make_requests(sim, 8);
	return sim;
}

void sweep_crashes(const struct sim_setting *setting, enum sync_site skipped_sync, uint64_t seed,
		   struct sim_outcome *outcome)
{
	const struct sim_plan plan = {
		.setting = setting,
		.workload = { .inodes = 12, .write_max = 16 * KIB, .few_reads = true },
		.crash_odds = 1,
		.skipped_sync = skipped_sync,
	};
	CLEANUP(sim_freep) struct sim *sim = sim_new(&plan, seed, outcome);

	sim_open(sim);

	/* Unwatched, the store grows old cheaply. */
	sim->crash_odds = 0;
	sim_run(sim, seed % 4 * 200);
	sim->crash_odds = plan.crash_odds;

	sim_run(sim, seed % 8 == 0 ? 150 : 30);
	sim_pass_second(sim);
	sim_upkeep(sim, seed % 2 ? lsm_compact : lsm_settle);
	sim_run(sim, 5);
	sim_close(sim);
	sim_crash(sim, CRASH_RANDOM);
}

static struct request request_to_create(void)
{
	return (struct request){ .kind = REQUEST_TMPFILE, .ino = FS_ROOT_INO, .mode = 0600 };
}

/* Returns false after the last. */
static bool run_stage(struct sim *sim, unsigned stage, bool is_new)
{
	if (stage == (is_new ? 2 : 9))
		return false;

	if (stage == 0)
		sim_request(sim, request_to_create());
	else if (stage == 2)
		sim_request(sim, (struct request){ .kind = REQUEST_FSYNC });
	else if (stage == 4)
		sim_upkeep(sim, lsm_compact);
	else if (stage == 6)
		sim_pass_second(sim);
	else if (stage == 7)
		sim_list_some(sim);
	else
		make_requests(sim, stage == 8 ? 2 : 6);
	return true;
}

static void expect_failure_to_stick(struct sim *sim)
{
	struct fs_changes changes = { .set = FS_SET_MODE };

	if (fs_setattr(sim->fs, &model_caller, FS_ROOT_INO, &changes, NULL) == 0 ||
	    fs_sync(sim->fs) == 0)
		sim_fail(sim, "a store that has failed takes writes again");
}

static void expect_writes_to_work(struct sim *sim)
{
	struct request touch = { .kind = REQUEST_SETATTR, .ino = FS_ROOT_INO };

	sim_request(sim, request_to_create());
	sim_request(sim, touch);
	sim_request(sim, (struct request){ .kind = REQUEST_FSYNC });
}

static void judge_open_store(struct sim *sim)
{
	const struct sim_fault *fault = sim->plan->fault;

	sim_expect_model(sim);
	if (!sim_ok(sim) || !sim->fs)
		return;

	if (sim_is_working(sim) && sim->sync_failed)
		sim_fail(sim, "a failed sync does not stick");
	else if (sim_is_working(sim))
		expect_writes_to_work(sim);
	else if (fault->outcome.error == -ENOSPC && !(fault->calls & CALLS_SYNCING))
		sim_fail(sim, "a lack of space sticks");
	else
		expect_failure_to_stick(sim);
}

bool sweep_run(const struct sim *base, uint64_t seed)
{
	CLEANUP(sim_freep) struct sim *sim = sim_fork(base, CRASH_PROCESS, seed);
	unsigned stages_left = STAGES_AFTER_FAULT;

	sim->crash_random.state += base->plan->fault_after;
	sim_arm(sim);
	sim_open(sim);
	for (unsigned stage = 0; stages_left > 0 && run_stage(sim, stage, !base->fs); stage++)
		stages_left -= sim->strikes > 0;
	if (sim->strikes == 0 || (base->plan->fault_persists && base->plan->fault_after % 2))
		sim_close(sim);
	sim_lift(sim);

	judge_open_store(sim);
	sim->crash_odds = 0;
	sim_close(sim);

	/* With no reboot, the host's cache still holds whatever never reached the disk. */
	if (random_one_in(&sim->crash_random, 4))
		sim_crash(sim, CRASH_RANDOM);
	sim_open(sim);
	expect_writes_to_work(sim);
	sim_crash(sim, CRASH_DROP_ALL);
	return sim->strikes > 0;
}
