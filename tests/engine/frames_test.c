/* Long values, whose frames are made in two halves. */
#include "format/value_ref.h"
#include "store_fixture.h"
#include "support/random.h"
#include "support/test_key.h"
#include "write/batch.h"

#define VALUE_MAX (17 * FRAME_SIZE + 1)
#define RUNS_MAX 256

static const size_t sizes[] = {
	2 * FRAME_SIZE - 1, 2 * FRAME_SIZE,     3 * FRAME_SIZE + 70, 4 * FRAME_SIZE - 1,
	4 * FRAME_SIZE,     5 * FRAME_SIZE + 1, 16 * FRAME_SIZE,     VALUE_MAX,
};

/* Stretches of noise and of one byte take turns, at places that `number` picks. */
static const uint8_t *make_value(unsigned number, size_t size)
{
	static uint8_t value[VALUE_MAX];
	struct random random = { number + 1 };
	bool noise = number % 2;

	for (size_t at = 0, end; at < size; noise = !noise) {
		end = at + 1 + (size_t)random_below(&random, 3 * FRAME_SIZE);
		for (; at < MIN(end, size); at++)
			value[at] = (uint8_t)(noise ? random_below(&random, 256) : number);
	}
	return value;
}

static void add_values(struct lsm_batch *batch, unsigned first)
{
	for (unsigned i = 0; i < ARRAY_SIZE(sizes); i++)
		lsm_batch_put(batch, 0, numbered_key(first + i).text, NUMBERED_KEY_SIZE,
			      make_value(first + i, sizes[i]), sizes[i]);
}

/* Two rounds of them, through one batch. */
static void put_values(struct lsm *db)
{
	struct lsm_batch *batch = NULL;

	assert_ok(lsm_batch_new(db, &batch));
	for (unsigned round = 0; round < 2; round++) {
		add_values(batch, round * (unsigned)ARRAY_SIZE(sizes));
		assert_ok(lsm_write(db, batch, NULL));
		lsm_batch_clear(batch);
	}
	lsm_batch_free(batch);
}

static void assert_value(struct lsm *db, unsigned number, size_t size)
{
	static uint8_t back[VALUE_MAX];

	store_gather(db, number, back, size);
	assert_int_equal(memcmp(back, make_value(number, size), size), 0);
}

static void assert_values(struct lsm *db)
{
	for (unsigned i = 0; i < 2 * ARRAY_SIZE(sizes); i++)
		assert_value(db, i, sizes[i % ARRAY_SIZE(sizes)]);
}

static void they_come_back_whole_with_every_codec_and_key(void **state)
{
	static const enum lsm_codec codecs[] = { LSM_CODEC_NONE, LSM_CODEC_LZ4, LSM_CODEC_ZSTD };
	struct store_fixture *f = *state;

	f->options.manual = false;
	for (size_t i = 0; i < 2 * ARRAY_SIZE(codecs); i++) {
		store_replace(f, i % 2 ? test_key() : NULL, codecs[i / 2]);
		put_values(f->db);
		assert_values(f->db);
		store_reopen(f);
		assert_values(f->db);
	}
}

/* Units whose nonces follow one another. */
struct nonce_run {
	struct nonce first;
	uint32_t count;
};

static bool runs_overlap(const struct nonce_run *a, const struct nonce_run *b)
{
	return memcmp(a->first.random, b->first.random, NONCE_RANDOM_SIZE) == 0 &&
	       a->first.index < b->first.index + b->count &&
	       b->first.index < a->first.index + a->count;
}

static void no_two_of_their_units_share_a_nonce(void **state)
{
	struct store_fixture *f = *state;
	struct nonce_run runs[RUNS_MAX];
	size_t count = 0;

	store_replace(f, test_key(), LSM_CODEC_NONE);
	put_values(f->db);
	for (unsigned i = 0; i < 2 * ARRAY_SIZE(sizes); i++) {
		CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
		struct ref_reader reader;
		struct span span;

		assert_int_equal(
			lsm_find(f->db, NULL, 0, numbered_key(i).text, NUMBERED_KEY_SIZE, &value),
			1);
		assert_ok(ref_reader_init(&reader,
					  slice_of(value.internal.ref, value.internal.ref_size)));
		while (ref_reader_next(&reader, &span) > 0) {
			assert_true(span.encrypted && count < RUNS_MAX);
			runs[count] = (struct nonce_run){ span.nonce,
							  (span.raw_size - 1) / CHUNK_SIZE + 1 };
			for (size_t earlier = 0; earlier < count; earlier++)
				assert_false(runs_overlap(&runs[earlier], &runs[count]));
			count++;
		}
	}
	assert_true(count > 2 * ARRAY_SIZE(sizes));
}

static void a_lack_of_memory_in_either_half_fails_the_batch(void **state)
{
	struct store_fixture *f = *state;
	const uint8_t *value = make_value(0, VALUE_MAX);
	unsigned failures = 0;

	store_replace(f, test_key(), LSM_CODEC_LZ4);
	for (bool failed = true; failed; failures += failed) {
		struct lsm_batch *batch = NULL;

		assert_ok(lsm_batch_new(f->db, &batch));
		alloc_faults_arm(failures, false);
		lsm_batch_put(batch, 0, numbered_key(0).text, NUMBERED_KEY_SIZE, value, VALUE_MAX);
		failed = alloc_faults_disarm() > 0;
		assert_int_equal(lsm_write(f->db, batch, NULL), failed ? -ENOMEM : 0);
		lsm_batch_free(batch);
	}
	assert_true(failures >= 6);
	assert_value(f->db, 0, VALUE_MAX);
}

/* A conversion passes frames on unexpanded, so it may be the first to meet a crafted one. */
static void a_compressed_frame_of_no_bytes_is_refused(void **state)
{
	const struct span frame = { .codec = LSM_CODEC_LZ4, .raw_size = FRAME_SIZE };
	struct store_fixture *f = *state;

	for (unsigned plain = 0; plain < 2; plain++) {
		struct lsm_batch *batch = NULL;

		store_replace(f, plain ? NULL : test_key(), LSM_CODEC_LZ4);
		assert_ok(lsm_batch_new(f->db, &batch));
		batch_put_compressed(batch, 0, slice_of_string("key"), &frame, make_value(0, 1));
		assert_int_equal(lsm_write(f->db, batch, NULL), -EUCLEAN);
		assert_ok(lsm_failure(f->db));
		lsm_batch_free(batch);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		store_test(they_come_back_whole_with_every_codec_and_key),
		store_test(no_two_of_their_units_share_a_nonce),
		store_test(a_lack_of_memory_in_either_half_fails_the_batch),
		store_test(a_compressed_frame_of_no_bytes_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
