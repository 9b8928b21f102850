/*
 * Fails the Nth storage call or allocation, for every N, once and from then on:
 * while a store is made, and in a run that recovers one, works on it, flushes,
 * compacts, reclaims and closes. From the environment:
 *
 *   LSM_TEST   the one fault to run
 *   LSM_SEED   the first seed, which also picks the setting
 *   LSM_SEEDS  how many seeds
 *   LSM_CALL   the one N
 *   LSM_ODDS   after the fault, crash at one in so many calls
 */
#include "fs/sim/sweep.h"
#include "support/alloc_faults.h"
#include "support/repeat.h"

#include <inttypes.h>
#include <stdio.h>

#define DEFAULT_CRASH_ODDS 128
#define EVERY_CALL UINT64_MAX

/* Returns how many runs the fault struck in. */
static uint64_t sweep(struct sim_plan *plan, const struct sim *base, uint64_t seed)
{
	uint64_t only = test_setting("LSM_CALL", EVERY_CALL), runs = 0;
	bool struck = true;

	for (uint64_t call = only == EVERY_CALL ? 0 : only; struck && call <= only; call++) {
		repeat_begin(plan->fault->name,
			     "LSM_SEED=%" PRIu64 " LSM_SEEDS=1 LSM_CALL=%" PRIu64 " LSM_ODDS=%u",
			     seed, call, plan->crash_odds);
		plan->fault_after = call;
		for (int persists = 0; persists < 2 && struck; persists++) {
			plan->fault_persists = persists;
			struck = sweep_run(base, seed);
			runs += struck;
			if (!sim_ok(base))
				fail_msg("failing %s, in %s store under \"%s\": %s",
					 persists ? "from then on" : "once",
					 base->fs ? "an old" : "a new", plan->setting->name,
					 base->outcome->failure.message);
		}
	}
	return runs;
}

static uint64_t run_seed(const struct sim_fault *fault, uint64_t seed)
{
	/* Each fault starts at another setting, so that one seed covers them all. */
	struct sim_plan plan = {
		.setting =
			&sim_settings[(seed + (size_t)(fault - sim_faults)) % SIM_ROOMY_SETTINGS],
		.workload = { .inodes = 6, .write_max = 8 * KIB, .few_reads = true },
		.crash_odds = (unsigned)test_setting("LSM_ODDS", DEFAULT_CRASH_ODDS),
		.fault = fault,
	};
	struct sim_outcome outcome = { 0 };
	CLEANUP(sim_freep) struct sim *unmade = sim_new(&plan, seed, &outcome);
	CLEANUP(sim_freep) struct sim *aged = sweep_prepare(&plan, seed, &outcome);
	uint64_t runs = sweep(&plan, unmade, seed);

	outcome.flushes = outcome.compactions = outcome.reclamations = 0;
	runs += sweep(&plan, aged, seed);
	if (seed == 1 && !getenv("LSM_CALL"))
		assert_true(outcome.flushes > 0 && outcome.compactions > 0 &&
			    outcome.reclamations > 0);
	return runs;
}

static void fails_cleanly_and_loses_nothing(void **state)
{
	uint64_t first = test_setting("LSM_SEED", 1), seeds = test_setting("LSM_SEEDS", 1);
	uint64_t runs = 0;

	for (uint64_t seed = first; seed - first < seeds; seed++) {
		repeat_begin(((const struct sim_fault *)*state)->name, "LSM_SEED=%" PRIu64, seed);
		runs += run_seed(*state, seed);
	}
	repeat_end();

	printf("%" PRIu64 " runs with a fault\n", runs);
	assert_true(runs > 0);
}

int main(int argc, char **argv)
{
	struct CMUnitTest tests[SIM_FAULTS];

	for (size_t i = 0; i < SIM_FAULTS; i++)
		tests[i] = (struct CMUnitTest){
			.name = sim_faults[i].name,
			.test_func = fails_cleanly_and_loses_nothing,
			.teardown_func = repeat_teardown,
			.initial_state = (void *)&sim_faults[i],
		};

	repeat_init(argv[0]);
	alloc_faults_pause();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
