/*
 * Damages every kind of file in every way, and checks that neither background work nor a
 * repair makes the loss any larger: see sim/trial.h. From the environment:
 *
 *   LSM_TEST     the one setting to run
 *   LSM_SEED     the first trial
 *   LSM_SEEDS    how many, for each setting
 *   LSM_VERBOSE  1 prints each step, request, event and finding
 */
#include "fs/sim/trial.h"
#include "support/alloc_faults.h"

#include <inttypes.h>
#include <stdio.h>

/* Tables take half of the trials: they have the most parts, and hold every name. */
static const enum harm_target targets[] = {
	TARGET_TABLE, TARGET_TABLE,    TARGET_TABLE,     TARGET_TABLE,
	TARGET_TABLE, TARGET_TABLE,    TARGET_SEGMENT,   TARGET_LOG,
	TARGET_PACK,  TARGET_MANIFEST, TARGET_MANIFESTS, TARGET_RESERVE,
};

#define DEFAULT_SEEDS (ARRAY_SIZE(targets) * HARM_KINDS)
#define TRIALS_PER_STORE 15

static struct trial_counts counts;

/* A sector is most of a small table, so only a flipped byte tells its parts apart. */
static enum harm_kind kind_of(uint64_t seed)
{
	return seed % ARRAY_SIZE(targets) < 3 ? HARM_FLIP : (enum harm_kind)(seed % HARM_KINDS);
}

static void damage_never_spreads(void **state)
{
	CLEANUP(aged_store_freep) struct aged_store *store = NULL;
	const struct sim_setting *setting = *state;
	uint64_t first = test_setting("LSM_SEED", 0), failures = 0;
	uint64_t end = first + test_setting("LSM_SEEDS", DEFAULT_SEEDS);
	uint64_t salt = (uint64_t)(setting - sim_settings) << 32;

	for (uint64_t seed = first; seed < end; seed++) {
		struct lsm_error failure;

		repeat_begin(setting->name, "LSM_SEED=%" PRIu64 " LSM_SEEDS=1", seed);
		if (!store || seed % TRIALS_PER_STORE == 0) {
			aged_store_freep(&store);
			store = aged_store_new(setting, salt + seed / TRIALS_PER_STORE);
		}
		trial_run(store, salt + seed, targets[seed % ARRAY_SIZE(targets)], kind_of(seed),
			  &counts, &failure);
		if (failure.message[0] == '\0')
			continue;

		printf("LSM_TEST=%s LSM_SEED=%" PRIu64 " LSM_SEEDS=1: %s\n", setting->name, seed,
		       failure.message);
		failures++;
	}
	repeat_end();
	assert_int_equal(failures, 0);
}

static void every_kind_of_damage_struck(void **state)
{
	for (enum harm_target target = 0; target < HARM_TARGETS; target++) {
		uint64_t noticed = 0;

		printf("%-15s", harm_target_name(target));
		for (enum harm_kind kind = 0; kind < HARM_KINDS; kind++) {
			printf(" %s %" PRIu64 " (%" PRIu64 " met);", harm_kind_name(kind),
			       counts.harms[target][kind], counts.noticed[target][kind]);
			assert_true(counts.harms[target][kind] > 0);
			noticed += counts.noticed[target][kind];
		}
		printf("\n");
		/* Nothing reads the reserve. */
		assert_true(noticed > 0 || target == TARGET_RESERVE);
	}
	for (unsigned part = 0; part < TABLE_PARTS; part++)
		assert_true(counts.parts[part] > 0);
}

static void every_kind_of_work_followed(void **state)
{
	assert_true(counts.while_open > 0 && counts.refused_opens > 0 && counts.losses > 0);
	assert_true(counts.compactions > 0 && counts.reclamations > 0 && counts.crashes > 0);
	assert_true(counts.forks > 0 && counts.rollbacks > 0);
	assert_true(counts.repairs > 0 && counts.interrupted_repairs > 0);
	assert_true(counts.named_differences > 0);
	assert_true(counts.blocks_bounded > 0 && counts.older_snapshots > 0);
}

int main(int argc, char **argv)
{
	struct CMUnitTest tests[SIM_ROOMY_SETTINGS + 2] = {
		[SIM_ROOMY_SETTINGS] = cmocka_unit_test(every_kind_of_damage_struck),
		cmocka_unit_test(every_kind_of_work_followed),
	};

	sim_tests_of_settings(tests, SIM_ROOMY_SETTINGS, damage_never_spreads);
	repeat_init(argv[0]);
	alloc_faults_pause();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
