/* What the lengths in an encrypted store show to someone without the key. */
#include "format/value_ref.h"
#include "log/record.h"
#include "store_fixture.h"
#include "support/random.h"
#include "support/test_key.h"
#include "table/block_io.h"

#define FILES_MAX 32
#define VALUE_MAX 100000

static const size_t value_sizes[] = { 12345, 54321, 99991, 16000, 3000, 700, 2 };

static struct store_fixture *store_new(const struct lsm_master_key *key, enum lsm_codec codec)
{
	void *state;

	assert_ok(store_fixture_setup(&state));
	store_replace(state, key, codec);
	return state;
}

static void store_free(struct store_fixture *f)
{
	assert_ok(store_fixture_teardown(&(void *){ f }));
}

/* The first `noise` bytes do not compress, and the others do. */
static const uint8_t *make_value(size_t size, size_t noise)
{
	static uint8_t value[VALUE_MAX];
	struct random random = { 1 };

	for (size_t i = 0; i < size; i++)
		value[i] = i < noise ? (uint8_t)random_below(&random, 256) : 'a';
	return value;
}

static void note_length(struct buffer *framing, uint64_t length, bool is_padded)
{
	if (is_padded)
		assert_int_equal(length % 64, 0);
	encode_le64(framing, length);
}

static void note_records(struct slice file, bool encrypted, struct buffer *framing)
{
	for (size_t at = FILE_HEADER_SIZE; at < file.size;) {
		const uint8_t *head = file.data + at, *body = head + record_head_size(encrypted);
		uint32_t body_size = load_le32(head + 20), frames_size = load_le32(head + 24);

		note_length(framing, body_size, false);
		if (encrypted && head[19] != RECORD_SYNC_MARKER) {
			struct decoder d = { .rest = slice_of(body, body_size) };

			decode_bytes(&d);
			note_length(framing, d.rest.size - MESSAGE_OVERHEAD, true);
		}
		for (uint32_t end = frames_size; encrypted && end > 0;) {
			uint32_t size;

			end -= unit_trailer_size(true);
			size = unit_claimed_size(body + body_size + end);
			note_length(framing, size, true);
			end -= size;
		}
		at += record_head_size(encrypted) + body_size + frames_size;
	}
}

static void note_blocks(struct slice file, bool encrypted, struct buffer *framing)
{
	struct block_header header;

	for (size_t at = FILE_HEADER_SIZE; at < file.size - FOOTER_SIZE; at += header.size) {
		assert_true(block_header_decode(file.data + at, &header));
		note_length(framing, header.payload_size, encrypted);
		note_length(framing, header.raw_size, encrypted);
	}
}

static void note_file(struct store_fixture *f, const char *name, struct buffer *framing)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };

	if (memory_storage_get(f->storage, name, &bytes) < 0)
		return;

	note_length(framing, bytes.size, false);
	(strstr(name, ".sst") ? note_blocks : note_records)(buffer_slice(&bytes), f->options.key,
							    framing);
}

/* Every length in a store with one value. It, its key and a snapshot's name are `extra` longer. */
static void find_framing(const struct lsm_master_key *key, size_t size, size_t noise, size_t extra,
			 struct buffer *framing)
{
	struct store_fixture *f = store_new(key, noise < size ? LSM_CODEC_LZ4 : LSM_CODEC_NONE);
	char name[32] = { 0 };

	memcpy(name, "secret", 2 + extra);
	assert_ok(lsm_put(f->db, 0, name, strlen(name), make_value(size + extra, noise + extra),
			  size + extra, NULL));
	assert_ok(lsm_flush(f->db));
	assert_ok(lsm_snapshot_create(f->db, name, NULL));
	assert_ok(lsm_close(TAKE(f->db)));

	note_file(f, "MANIFEST", framing);
	for (unsigned number = 1; number < FILES_MAX; number++) {
		snprintf(name, sizeof(name), "%06u.log", number);
		note_file(f, name, framing);
		snprintf(name, sizeof(name), "%06u.sst", number);
		note_file(f, name, framing);
	}
	store_free(f);
}

static bool framing_is_same(const struct lsm_master_key *key, size_t size, size_t noise)
{
	CLEANUP(buffer_release) struct buffer shorter = { 0 }, longer = { 0 };

	find_framing(key, size, noise, 0, &shorter);
	find_framing(key, size, noise, 1, &longer);
	return slice_compare(buffer_slice(&shorter), buffer_slice(&longer)) == 0;
}

static void lengths_within_a_step_give_the_same_framing(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(value_sizes); i++) {
		size_t size = value_sizes[i];

		assert_false(framing_is_same(NULL, size, size));
		assert_true(framing_is_same(test_key(), size, size));
	}
}

static void so_do_compressed_frames(void **state)
{
	assert_false(framing_is_same(NULL, 12345, 3000));
	assert_true(framing_is_same(test_key(), 12345, 3000));
}

/* Stores a value, reads it back, and returns what its units take. */
static uint64_t stored_size(struct store_fixture *f, size_t size, size_t noise)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	CLEANUP(freep) uint8_t *back = malloc(size + 1);
	const uint8_t *bytes = make_value(size, noise);

	assert_non_null(back);
	back[size] = 0xa5;
	assert_ok(lsm_put(f->db, 0, numbered_key(0).text, NUMBERED_KEY_SIZE, bytes, size, NULL));
	store_gather(f->db, 0, back, size);
	assert_memory_equal(back, bytes, size);
	assert_int_equal(back[size], 0xa5);
	assert_int_equal(lsm_find(f->db, NULL, 0, numbered_key(0).text, NUMBERED_KEY_SIZE, &value),
			 1);
	return lsm_value_stored_size(&value);
}

static void units_grow_to_the_next_step_and_whole_ones_not_at_all(void **state)
{
	static const struct {
		size_t size, padded;
	} cases[] = {
		{ 2049, 2304 }, { 3841, 4096 }, { 4095, 4096 }, { 4096, 4096 },   { 4097, 4160 },
		{ 6144, 6144 }, { 6145, 6400 }, { 8192, 8192 }, { 65536, 65536 }, { 65537, 65600 },
	};
	struct store_fixture *f = store_new(test_key(), LSM_CODEC_LZ4);

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_int_equal(stored_size(f, cases[i].size, cases[i].size),
				 cases[i].padded + (cases[i].size + 4095) / 4096 * 26);

	/* Both compress to between 2112 and 2176 bytes. */
	assert_int_equal(stored_size(f, 8192, 2100), 2176 + 26);
	assert_int_equal(stored_size(f, 8191, 2100), 2304 + 26);
	store_free(f);
}

/* The last operation of a batch and the last entry of a block end with the value. */
static void values_that_end_like_padding_come_back_whole(void **state)
{
	struct store_fixture *f = store_new(test_key(), LSM_CODEC_LZ4);
	uint8_t bytes[600] = { 0x80 }, back[sizeof(bytes)];

	for (size_t size = 1; size <= sizeof(bytes); size += size < 70 ? 1 : 53) {
		assert_ok(lsm_put(f->db, 0, numbered_key(0).text, NUMBERED_KEY_SIZE, bytes, size,
				  NULL));
		store_reopen(f);
		store_gather(f->db, 0, back, size);
		assert_memory_equal(back, bytes, size);
	}
	store_free(f);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lengths_within_a_step_give_the_same_framing),
		cmocka_unit_test(so_do_compressed_frames),
		cmocka_unit_test(units_grow_to_the_next_step_and_whole_ones_not_at_all),
		cmocka_unit_test(values_that_end_like_padding_come_back_whole),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
