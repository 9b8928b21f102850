/* File headers and names, the codecs, and references to values. */
#include "format/compress_private.h"
#include "format/hash.h"
#include "format/header.h"
#include "format/value_ref.h"
#include "support/random.h"
#include "support/test.h"

#define BYTES(literal) slice_of(literal, sizeof(literal) - 1)
#define CHECKED_SIZE (FILE_HEADER_SIZE - CHECKSUM_SIZE)

static const char golden_header[] = "LSMFSLOG\1\0\0\0\0\0\10\0\0\0\0\0\0\0\0\0"
				    "file identifier.store identifier"
				    "\7\0\0\0\0\0\0\0\0\1\0\0\0\0\0\0";

/* The golden header with one byte replaced, under a right checksum. */
static struct slice header_with(size_t at, uint8_t byte, uint8_t out[FILE_HEADER_SIZE])
{
	memcpy(out, golden_header, CHECKED_SIZE);
	out[at] = byte;
	store_le64(out + CHECKED_SIZE, hash_bytes(slice_of(out, CHECKED_SIZE)));
	return slice_of(out, FILE_HEADER_SIZE);
}

static void a_header_has_the_documented_layout(void **state)
{
	uint8_t golden[FILE_HEADER_SIZE], encoded[FILE_HEADER_SIZE];
	struct file_header header;

	assert_ok(file_header_decode(header_with(0, 'L', golden), &header));
	assert_int_equal(header.kind, FILE_SEGMENT);
	assert_memory_equal(header.id.bytes, "file identifier.", 16);
	assert_memory_equal(header.store.bytes, "store identifier", 16);
	assert_int_equal(header.number, 7);
	assert_int_equal(header.previous_size, 256);
	file_header_encode(&header, encoded);
	assert_memory_equal(encoded, golden, sizeof(golden));
}

static void a_cut_or_flipped_header_is_refused(void **state)
{
	uint8_t bytes[FILE_HEADER_SIZE];
	struct file_header header;

	for (size_t at = 0; at < sizeof(bytes); at++) {
		struct slice whole = header_with(0, 'L', bytes);
		int expected = at < 8 ? -EBADMSG : -EUCLEAN;

		assert_int_equal(file_header_decode(slice_of(bytes, at), &header), expected);
		bytes[at] ^= 1;
		assert_int_equal(file_header_decode(whole, &header), expected);
	}
}

static void an_unknown_version_or_cipher_is_not_damage(void **state)
{
	uint8_t bytes[FILE_HEADER_SIZE];
	struct file_header header;

	assert_int_equal(file_header_decode(header_with(8, 99, bytes), &header), -EPROTONOSUPPORT);
	assert_int_equal(header.version, 99);
	assert_int_equal(file_header_decode(header_with(12, 1, bytes), &header), -EPROTONOSUPPORT);
	assert_int_equal(file_header_decode(header_with(14, 16, bytes), &header), -EPROTONOSUPPORT);
	assert_int_equal(file_header_decode(header_with(23, 1, bytes), &header), -EPROTONOSUPPORT);
}

static void only_proper_names_parse(void **state)
{
	static const char *const proper[] = { "000007.log", "1234567.sst", "000013.pack",
					      "MANIFEST", "MANIFEST.copy" };
	static const char *const others[] = {
		"", "7.log", "0000007.log", "-00007.log", "000007.sst.damaged", "MANIFEST.tmp"
	};
	enum file_kind kind;
	uint64_t number;

	for (size_t i = 0; i < ARRAY_SIZE(proper); i++) {
		assert_true(file_name_parse(proper[i], &kind, &number));
		assert_string_equal(file_name_of(kind, number).text, proper[i]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		assert_false(file_name_parse(others[i], &kind, &number));
}

static void codecs_give_back_exactly_what_they_took(void **state)
{
	uint8_t raw[4096] = { 0 }, stored[sizeof(raw)], out[sizeof(raw) + 1];
	struct slice input = slice_of(raw, sizeof(raw));

	for (enum lsm_codec codec = LSM_CODEC_LZ4; codec <= CODEC_LAST; codec++) {
		struct slice packed = { .data = stored };

		random_fill(&(struct random){ 1 }, raw, sizeof(raw));
		assert_int_equal(codec_compress(codec, 3, input, stored, sizeof(raw) - 1), 0);

		memset(raw + 100, 'x', sizeof(raw) - 100);
		assert_int_equal(codec_compress(LSM_CODEC_NONE, 3, input, stored, sizeof(stored)),
				 0);
		packed.size = codec_compress(codec, 3, input, stored, sizeof(stored));
		assert_in_range(packed.size, 100, 200);
		assert_ok(codec_decompress(codec, packed, out, sizeof(raw)));
		assert_memory_equal(out, raw, sizeof(raw));

		assert_int_equal(codec_decompress(codec, packed, out, sizeof(raw) - 1), -EUCLEAN);
		assert_int_equal(codec_decompress(codec, packed, out, sizeof(raw) + 1), -EUCLEAN);
		while (packed.size-- > 0)
			assert_int_equal(codec_decompress(codec, packed, out, sizeof(raw)),
					 -EUCLEAN);
	}
}

/* In segment 3: 10,000 raw bytes at offset 80, then 100 bytes that LZ4 stores in 20 at offset 5. */
static const char golden_ref[] = "\xf4\x4e"
				 "\x03\x50\x00\x90\x4e\x00\x90\x4e"
				 "\x03\x05\x01\x64\x14\x00\x64";

static void a_reference_counts_its_checksums(void **state)
{
	uint64_t size;

	assert_ok(ref_stored_size(BYTES(golden_ref), &size));
	assert_int_equal(size, 10000 + 3 * 8 + 20 + 8);
}

static void a_cut_lets_go_of_chunks_but_not_of_a_frame(void **state)
{
	CLEANUP(buffer_release) struct buffer out = { 0 };

	/* The third chunk lies at 80 + 2 * 4104 = 8288 and holds 1808 bytes. */
	assert_ok(ref_cut(BYTES(golden_ref), 9990, 15, &out));
	assert_true(slice_equal(buffer_slice(&out), BYTES("\x0f"
							  "\x03\xe0\x40\x00\x90\x0e\x86\x0e\x0a"
							  "\x03\x05\x01\x64\x14\x00\x05")));
	assert_int_equal(ref_cut(BYTES(golden_ref), 10099, 2, &out), -EUCLEAN);
}

static void a_malformed_reference_is_refused(void **state)
{
	const struct slice malformed[] = {
		BYTES("\x01\x03\x00\x09\x02\x01\x00\x01"),             /* unknown codec */
		BYTES("\x01\x03\x00\x80\x00\x01\x00\x01"),             /* a varint for the codec */
		BYTES("\x01\x03\x00\x00\x02\x02\x01"),                 /* past its unit */
		BYTES("\x01\x03\x00\x00\x02\x00\x02"),                 /* past its value */
		BYTES("\x01\x03\xff\xff\xff\xff\x0f\x00\x01\x00\x01"), /* past its segment */
		slice_of(golden_ref, sizeof(golden_ref)),              /* a byte too many */
	};
	uint64_t size;

	for (size_t i = 0; i < ARRAY_SIZE(malformed); i++)
		assert_int_equal(ref_stored_size(malformed[i], &size), -EUCLEAN);
	for (size_t length = 0; length < sizeof(golden_ref) - 1; length++)
		assert_int_equal(ref_stored_size(slice_of(golden_ref, length), &size), -EUCLEAN);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_header_has_the_documented_layout),
		cmocka_unit_test(a_cut_or_flipped_header_is_refused),
		cmocka_unit_test(an_unknown_version_or_cipher_is_not_damage),
		cmocka_unit_test(only_proper_names_parse),
		cmocka_unit_test(codecs_give_back_exactly_what_they_took),
		cmocka_unit_test(a_reference_counts_its_checksums),
		cmocka_unit_test(a_cut_lets_go_of_chunks_but_not_of_a_frame),
		cmocka_unit_test(a_malformed_reference_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
