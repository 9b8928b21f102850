/* Slices, buffers and the codec. */
#include "base/codec.h"
#include "support/random.h"
#include "support/test.h"

#define BYTES(literal) slice_of(literal, sizeof(literal) - 1)

static int sign(int n)
{
	return (n > 0) - (n < 0);
}

static void slices_order_as_memcmp_does(void **state)
{
	struct random random = { 1 };

	for (int round = 0; round < 20000; round++) {
		size_t a_size = random_below(&random, 25), b_size = random_below(&random, 25);
		uint8_t a[24], b[sizeof(a)];
		int common;

		random_fill(&random, a, sizeof(a));
		memcpy(b, a, sizeof(b));
		random_fill(&random, b + random_below(&random, sizeof(b) - 1), 2);
		common = sign(memcmp(a, b, MIN(a_size, b_size)));

		assert_int_equal(slice_compare(slice_of(a, a_size), slice_of(b, b_size)),
				 common != 0 ? common : sign((int)a_size - (int)b_size));
		assert_int_equal(slice_equal(slice_of(a, a_size), slice_of(b, b_size)),
				 common == 0 && a_size == b_size);
		assert_int_equal(slice_starts_with(slice_of(a, a_size), slice_of(b, b_size)),
				 common == 0 && a_size >= b_size);
	}
}

static void an_empty_slice_needs_no_data(void **state)
{
	struct slice none = slice_of(NULL, 0);

	assert_true(slice_equal(none, BYTES("")));
	assert_true(slice_starts_with(BYTES("a"), none));
	assert_int_equal(slice_compare(none, BYTES("a")), -1);
}

static void a_buffer_keeps_its_bytes_as_it_grows(void **state)
{
	CLEANUP(buffer_release) struct buffer buffer = { 0 };

	for (int i = 0; i < 1000; i++) {
		buffer_printf(&buffer, "%03d", i);
		assert_int_equal(strlen((char *)buffer.data), buffer.size);
	}
	assert_int_equal(buffer.size, 3000);
	assert_memory_equal(buffer.data + 63, "021022", 6);
	assert_ok(buffer_assign(&buffer, BYTES("new")));
	assert_true(slice_equal(buffer_slice(&buffer), BYTES("new")));
}

static void a_buffers_failure_sticks_until_it_is_cleared(void **state)
{
	CLEANUP(buffer_release) struct buffer buffer = { 0 };

	buffer_append(&buffer, BYTES("a"));
	assert_null(buffer_extend(&buffer, SIZE_MAX));
	buffer_append(&buffer, BYTES("b"));
	assert_int_equal(buffer_status(&buffer), -ENOMEM);
	assert_int_equal(buffer.size, 1);
	buffer_clear(&buffer);
	assert_ok(buffer_status(&buffer));
}

static void an_array_refuses_a_size_that_would_wrap(void **state)
{
	CLEANUP(freep) uint64_t *array = NULL;
	size_t capacity = 0;

	assert_ok(ARRAY_RESERVE(array, capacity, 100));
	assert_int_equal(ARRAY_RESERVE(array, capacity, SIZE_MAX / 8 + 2), -ENOMEM);
	assert_in_range(capacity, 100, 200);
}

static const char record[] = "\x01\x03\x02\x07\x06\x05\x04\0\0\0\0\0\0\x08\x09\xac\x02\x02hi";

static bool decodes_as_record(struct slice in)
{
	struct decoder d = { .rest = in };
	bool same = decode_u8(&d) == 1;

	same &= decode_le16(&d) == 0x0203;
	same &= decode_le32(&d) == 0x04050607;
	same &= decode_be64(&d) == 0x0809;
	same &= decode_varint(&d) == 300;
	same &= slice_equal(decode_bytes(&d), BYTES("hi"));
	assert_int_equal(d.failed, !same);
	return decoder_done(&d);
}

static void codes_the_documented_bytes_and_no_other_length(void **state)
{
	CLEANUP(buffer_release) struct buffer out = { 0 };

	encode_u8(&out, 1);
	encode_le16(&out, 0x0203);
	encode_le32(&out, 0x04050607);
	encode_be64(&out, 0x0809);
	encode_varint(&out, 300);
	encode_bytes(&out, BYTES("hi"));
	assert_int_equal(out.size, sizeof(record) - 1);
	assert_memory_equal(out.data, record, out.size);

	for (size_t size = 0; size <= sizeof(record); size++)
		assert_int_equal(decodes_as_record(slice_of(record, size)), size == out.size);
}

static void varints_of_every_width_come_back(void **state)
{
	for (unsigned bits = 1; bits <= 64; bits++) {
		uint64_t value = UINT64_MAX >> (64 - bits);
		uint8_t bytes[VARINT_SIZE_MAX];
		struct decoder d = { .rest = slice_of(bytes, store_varint(bytes, value)) };

		assert_int_equal(d.rest.size, (bits + 6) / 7);
		assert_int_equal(decode_bounded(&d, value), value);
		assert_true(decoder_done(&d));
	}
}

static void a_value_out_of_range_fails_the_decoder(void **state)
{
	struct decoder wide = { .rest = BYTES("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x02") };
	struct decoder high = { .rest = BYTES("\x05\x01") };

	assert_int_equal(decode_varint(&wide), 0);
	assert_true(wide.failed);
	assert_int_equal(decode_bounded(&high, 4), 0);
	assert_int_equal(decode_u8(&high), 0);
	assert_false(decoder_done(&high));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(slices_order_as_memcmp_does),
		cmocka_unit_test(an_empty_slice_needs_no_data),
		cmocka_unit_test(a_buffer_keeps_its_bytes_as_it_grows),
		cmocka_unit_test(a_buffers_failure_sticks_until_it_is_cleared),
		cmocka_unit_test(an_array_refuses_a_size_that_would_wrap),
		cmocka_unit_test(codes_the_documented_bytes_and_no_other_length),
		cmocka_unit_test(varints_of_every_width_come_back),
		cmocka_unit_test(a_value_out_of_range_fails_the_decoder),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
