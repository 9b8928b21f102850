/*
 * Runs one seeded stream of operations under many sets of options, and compares
 * every result with a reference. From the environment:
 *
 *   LSM_SEED     the first seed
 *   LSM_SEEDS    how many seeds
 *   LSM_STEPS    steps for each
 *   LSM_OPTIONS  the sets of options to run: a name, in which * stands for any text
 *
 * A seed repeats a run exactly, except under the sets that have threads.
 * Even seeds have encrypted stores.
 */
#include "engine/model/run.h"
#include "support/test_key.h"

#include <fnmatch.h>
#include <stdio.h>

#define DEFAULT_STEPS 2500

struct option_set {
	const char *name;
	bool tiny, threads;
	enum lsm_codec codec;
	enum lsm_compaction compaction;
	enum lsm_durability durability;
	unsigned bloom_bits;
	size_t prefix_size, inline_threshold;
};

#define LEVELED LSM_COMPACTION_LEVELED
#define TIERED LSM_COMPACTION_TIERED

static const struct option_set option_sets[] = {
	{ "tiny", true, false, LSM_CODEC_LZ4, LEVELED, LSM_DURABILITY_WRITE, 10, 2, 64 },
	{ "tiny_raw", true, false, LSM_CODEC_NONE, LEVELED, LSM_DURABILITY_BUFFER, 0, 0, 1 },
	{ "tiny_tiered", true, false, LSM_CODEC_ZSTD, TIERED, LSM_DURABILITY_SYNC, 10, 8, 512 },
	{ "tiny_inline", true, false, LSM_CODEC_LZ4, TIERED, LSM_DURABILITY_BUFFER, 10, 1,
	  LSM_INLINE_MAX },
	{ "tiny_threads", true, true, LSM_CODEC_LZ4, LEVELED, LSM_DURABILITY_BUFFER, 10, 4, 200 },
	{ "tiny_tiered_threads", true, true, LSM_CODEC_NONE, TIERED, LSM_DURABILITY_WRITE, 0, 3,
	  32 },
	{ "normal", false, false, LSM_CODEC_LZ4, LEVELED, LSM_DURABILITY_BUFFER, 10, 8, 0 },
	{ "normal_threads", false, true, LSM_CODEC_LZ4, LEVELED, LSM_DURABILITY_WRITE, 10, 0, 0 },
	/* Draws all of these from the seed, and what may change anew before each step. */
	{ .name = "shifting", .tiny = true },
};

static const struct {
	void (*function)(struct run *run);
	unsigned weight;
} actions[] = {
	{ step_write, 330 },      { step_write_one, 100 }, { step_hold_batch, 30 },
	{ step_get, 100 },        { step_find, 60 },       { step_gather, 25 },
	{ step_hold_value, 20 },  { step_short_walk, 80 }, { step_long_walk, 50 },
	{ step_check_all, 5 },    { step_snapshot, 30 },   { step_named_snapshot, 8 },
	{ step_background, 130 }, { step_upkeep, 25 },     { step_reopen, 5 },
	{ step_checkpoint, 2 },   { step_rollback, 2 },    { step_transaction, 80 },
	{ step_diff, 15 },        { step_multi_get, 15 },
};

struct test_case {
	const struct option_set *set;
	const char *program;
	uint64_t seed, step, steps;
	bool running;
};

static void configure(struct run *run, const struct option_set *set)
{
	struct lsm_options *options = &run->options;

	options->manual = !set->threads;
	options->codec = set->codec;
	options->compaction = set->compaction;
	options->durability = set->durability;
	options->bloom_bits = set->bloom_bits;
	if (set->inline_threshold > 0)
		options->inline_threshold = set->inline_threshold;

	model_tree_options(run->trees);
	run->trees[TREE_TAILS].prefix_size = set->prefix_size;
	run->trees[TREE_PLAIN].prefix_size = set->prefix_size / 2;
	run->trees[TREE_TAILS].inline_threshold = set->prefix_size * 100;

	if (set->tiny) {
		options->memtable_size = 64 * KIB;
		options->segment_size = 64 * KIB;
		options->table_size = 16 * KIB;
		options->block_size = 256;
		options->cache_size = 64 * KIB;
		options->open_files_max = 16;
		options->compaction_threads = 2;
	}
}

/* Takes effect at the next open, so that one store holds files written in many ways. */
static void shift_options(struct run *run, struct random *random)
{
	struct option_set set = { .durability = run->options.durability };

	set.tiny = true;
	set.codec = (enum lsm_codec)random_below(random, LSM_CODEC_ZSTD + 1);
	set.compaction = random_one_in(random, 2) ? LEVELED : TIERED;
	set.bloom_bits = random_one_in(random, 3) ? 0 : 1 + (unsigned)random_below(random, 16);
	set.prefix_size = random_below(random, 9);
	set.inline_threshold = (size_t)1 << random_below(random, 17);
	configure(run, &set);
	run->options.block_size <<= random_below(random, 6);
	run->options.memtable_size <<= random_below(random, 4);
	run->options.segment_size <<= random_below(random, 4);
}

static void take_step(struct run *run)
{
	size_t total = 0, index = 0;

	for (size_t i = 0; i < ARRAY_SIZE(actions); i++)
		total += actions[i].weight;
	for (size_t draw = run_below(run, total); draw >= actions[index].weight; index++)
		draw -= actions[index].weight;
	actions[index].function(run);
}

static void print_command(const struct test_case *test)
{
	fprintf(stderr, "LSM_OPTIONS=%s LSM_SEED=%llu LSM_SEEDS=1 LSM_STEPS=%llu %s\n",
		test->set->name, (unsigned long long)test->seed, (unsigned long long)test->steps,
		test->program);
}

static void run_seed(struct test_case *test)
{
	/* On the heap, since the store's threads outlive a failed assertion. */
	struct run *run = calloc(1, sizeof(*run));
	struct random stream = { test->seed }, shifts = { ~test->seed };
	bool shifting = test->set->durability == LSM_DURABILITY_DEFAULT;

	assert_non_null(run);
	lsm_options_init(&run->options);
	run->options.key = test_key_if(test->seed % 2 == 0);
	configure(run, test->set);
	if (shifting)
		shift_options(run, &shifts);
	run_start(run, random_next(&stream));

	for (test->step = 0; test->step < test->steps; test->step++) {
		run->random.state = random_next(&stream);
		take_step(run);
		if (shifting)
			shift_options(run, &shifts);
	}
	run_finish(run);

	if (test->steps >= DEFAULT_STEPS) {
		assert_true(run->flushes > 0);
		assert_true(run->compactions > 0);
		assert_true(run->reclamations > 0);
	}
	free(run);
}

static void agrees_with_the_model(void **state)
{
	struct test_case *test = *state;
	uint64_t first = test_setting("LSM_SEED", 1), seeds = test_setting("LSM_SEEDS", 2);

	test->steps = test_setting("LSM_STEPS", DEFAULT_STEPS);
	test->running = true;
	for (test->seed = first; test->seed - first < seeds; test->seed++) {
		/* Ahead of the run too, for the failures that end the process or hang it. */
		print_command(test);
		run_seed(test);
	}
	test->running = false;
}

static int report_failure(void **state)
{
	const struct test_case *test = *state;

	if (test->running) {
		fprintf(stderr, "Failed in step %llu. Repeat it with:\n",
			(unsigned long long)test->step);
		print_command(test);
	}
	return 0;
}

int main(int argc, char **argv)
{
	struct test_case cases[ARRAY_SIZE(option_sets)];
	struct CMUnitTest tests[ARRAY_SIZE(option_sets)];
	const char *only = getenv("LSM_OPTIONS");
	bool known = false;

	for (size_t i = 0; i < ARRAY_SIZE(option_sets); i++) {
		cases[i] = (struct test_case){ .set = &option_sets[i], .program = argv[0] };
		tests[i] = (struct CMUnitTest){
			.name = option_sets[i].name,
			.test_func = agrees_with_the_model,
			.teardown_func = report_failure,
			.initial_state = &cases[i],
		};
		known = known || !only || fnmatch(only, option_sets[i].name, 0) == 0;
	}
	if (!known) {
		fprintf(stderr, "LSM_OPTIONS: there is no set named %s\n", only);
		return EXIT_FAILURE;
	}

	if (only)
		cmocka_set_test_filter(only);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
