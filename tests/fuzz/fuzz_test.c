/* Runs each fuzz target over its seeds and mutations of them, with any compiler. */
#include "fuzz/fuzz.h"
#include "support/random.h"
#include "support/test.h"

static void mutate(struct random *random, struct buffer *input)
{
	static const uint8_t edges[] = { 0, 1, 0x7f, 0x80, 0xff };
	size_t at = random_below(random, input->size), room = input->size - at;
	size_t size = 1 + random_below(random, MIN(room, 12));

	switch (random_below(random, 8)) {
	case 0:
		input->size = at + 1;
		break;
	case 1:
		memset(input->data + at, edges[random_below(random, sizeof(edges))], size);
		break;
	case 2:
		memmove(input->data + random_below(random, input->size - size + 1),
			input->data + at, size);
		break;
	case 3:
	case 4:
		input->data[at] += random_one_in(random, 2) ? 1 : -1;
		break;
	default:
		input->data[at] ^= 1 << random_below(random, 8);
		break;
	}
}

/* From memory of exactly the input's size, so that a sanitizer sees a read past its end. */
static bool run_exactly(const struct fuzz_target *target, struct slice input)
{
	CLEANUP(freep) void *copy = malloc(input.size);

	assert_non_null(copy);
	slice_copy_to(input, copy);
	return target->run(slice_of(copy, input.size));
}

static void survives_mutations(const struct fuzz_target *target)
{
	CLEANUP(seeds_release) struct seeds seeds = { 0 };
	CLEANUP(buffer_release) struct buffer input = { 0 };
	struct random random = { test_setting("LSMFS_TEST_SEED", 2) };
	uint64_t rounds =
		test_setting("LSMFS_FUZZ_ROUNDS", target->protection == PLAIN ? 600 : 200);
	uint64_t accepted = 0, refused = 0;

	protection_set(target->protection);
	target->make_seeds(&seeds);
	assert_true(seeds.count > 0);
	for (size_t i = 0; i < seeds.count; i++)
		assert_true(run_exactly(target, buffer_slice(&seeds.items[i])));

	for (uint64_t round = 0; round < rounds; round++) {
		struct slice seed = buffer_slice(&seeds.items[round % seeds.count]);

		assert_ok(buffer_assign(&input, seed));
		assert_non_null(input.data);
		do
			mutate(&random, &input);
		while (slice_equal(buffer_slice(&input), seed) || random_one_in(&random, 3));

		if (run_exactly(target, buffer_slice(&input)))
			accepted++;
		else
			refused++;
	}

	/* Were the checksums not recomputed, no changed file would pass for intact. */
	assert_true(accepted > rounds / 50);
	assert_true(refused > rounds / 50);
}

#define DEFINE_TEST(name)                                                                          \
	static void name##_survives_mutations(void **state)                                        \
	{                                                                                          \
		survives_mutations(&fuzz_##name);                                                  \
	}
#define LIST_TEST(name) cmocka_unit_test(name##_survives_mutations),

FUZZ_TARGETS(DEFINE_TEST)

int main(void)
{
	const struct CMUnitTest tests[] = { FUZZ_TARGETS(LIST_TEST) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
