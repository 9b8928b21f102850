/* Sealed bytes verify only as they were written, and only where they were written. */
#include "format/unseal.h"
#include "support/test.h"

#include <xxhash.h>

#define TEXT "what was stored"
#define TEXT_SIZE (sizeof(TEXT) - 1)

static const struct seal_place home = { .salt = 7, .offset = 80 };

/* As the format's manual defines it. */
static uint64_t documented_checksum(struct slice bytes, struct seal_place place)
{
	uint8_t input[24];

	store_le64(input, XXH3_64bits(bytes.data, bytes.size));
	store_le64(input + 8, place.salt);
	store_le64(input + 16, place.offset);
	return XXH3_64bits(input, sizeof(input));
}

static void one_step_and_two_give_the_documented_checksum(void **state)
{
	uint8_t bytes[TEXT_SIZE + CHECKSUM_SIZE] = TEXT, checksum[CHECKSUM_SIZE];
	uint64_t expected = documented_checksum(slice_of_string(TEXT), home);

	seal_in_place(bytes, sizeof(bytes), home);
	assert_int_equal(load_le64(bytes + TEXT_SIZE), expected);
	seal_finish(seal_begin(slice_of_string(TEXT)), home, checksum);
	assert_int_equal(load_le64(checksum), expected);
}

static void a_changed_bit_or_another_place_fails(void **state)
{
	uint8_t bytes[TEXT_SIZE + CHECKSUM_SIZE] = TEXT;
	struct sealed_ref ref = { .size = sizeof(bytes), .place = home };

	seal_in_place(bytes, sizeof(bytes), home);
	for (size_t bit = 0; bit < 8 * sizeof(bytes); bit++) {
		bytes[bit / 8] ^= 1U << bit % 8;
		assert_int_equal(unseal_verify(&ref, bytes, bytes + TEXT_SIZE), -EUCLEAN);
		bytes[bit / 8] ^= 1U << bit % 8;
	}
	assert_ok(unseal_verify(&ref, bytes, bytes + TEXT_SIZE));

	ref.place = (struct seal_place){ home.salt + 1, home.offset };
	assert_int_equal(unseal_verify(&ref, bytes, bytes + TEXT_SIZE), -EUCLEAN);
	ref.place = (struct seal_place){ home.salt, home.offset + 1 };
	assert_int_equal(unseal_verify(&ref, bytes, bytes + TEXT_SIZE), -EUCLEAN);
}

static void a_body_holds_only_behind_its_own_head(void **state)
{
	struct slice head = slice_of_string("head"), other = slice_of_string("other head");
	struct slice body = slice_of_string(TEXT);
	uint8_t head_check[SHORT_CHECKSUM_SIZE], body_check[CHECKSUM_SIZE];
	struct seal_place place;

	seal_finish(seal_begin(body), seal_head(head, home, head_check), body_check);
	assert_false(seal_head_holds(other, home, head_check, &place));
	assert_true(seal_head_holds(head, home, head_check, &place));
	assert_true(seal_holds(body, place, body_check));
	assert_false(seal_holds(body, seal_head(other, home, head_check), body_check));
}

static void raw_bytes_expand_only_to_their_own_size(void **state)
{
	struct slice stored = slice_of_string(TEXT);
	char out[TEXT_SIZE + 1] = "";

	assert_int_equal(unseal_expand(LSM_CODEC_NONE, stored, out, TEXT_SIZE - 1), -EUCLEAN);
	assert_int_equal(unseal_expand(LSM_CODEC_NONE, stored, out, TEXT_SIZE + 1), -EUCLEAN);
	assert_ok(unseal_expand(LSM_CODEC_NONE, stored, out, TEXT_SIZE));
	assert_string_equal(out, TEXT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(one_step_and_two_give_the_documented_checksum),
		cmocka_unit_test(a_changed_bit_or_another_place_fails),
		cmocka_unit_test(a_body_holds_only_behind_its_own_head),
		cmocka_unit_test(raw_bytes_expand_only_to_their_own_size),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
