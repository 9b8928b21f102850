/* The cipher against the vectors of https://c2sp.org/XAES-256-GCM. */
#include "format/message.h"
#include "support/test.h"

#include <openssl/evp.h>
#include <sodium.h>

#define TEXT "XAES-256-GCM"
#define TEXT_SIZE (sizeof(TEXT) - 1)

static const uint8_t vector_nonce[] = "ABCDEFGHIJKLMNOPQRSTUVWX";

static struct lsm_master_key *key_of(uint8_t fill)
{
	struct lsm_master_key *key = NULL;
	uint8_t bytes[MASTER_KEY_SIZE];

	memset(bytes, fill, sizeof(bytes));
	assert_ok(master_key_new(bytes, &key));
	return key;
}

static void assert_hex(const uint8_t *bytes, size_t size, const char *expected)
{
	char hex[128];

	assert_string_equal(sodium_bin2hex(hex, sizeof(hex), bytes, size), expected);
}

static void check_vector(uint8_t fill, const char *associated, const char *expected)
{
	CLEANUP(lsm_master_key_freep) struct lsm_master_key *key = key_of(fill);
	uint8_t out[TEXT_SIZE + TAG_SIZE];

	assert_ok(cipher_encrypt(key, vector_nonce, slice_of_string(associated),
				 slice_of_string(TEXT), out, out + TEXT_SIZE));
	assert_hex(out, sizeof(out), expected);
	assert_ok(cipher_decrypt(key, vector_nonce, slice_of_string(associated),
				 slice_of(out, TEXT_SIZE), out, out + TEXT_SIZE));
	assert_memory_equal(out, TEXT, TEXT_SIZE);
}

static void gives_the_published_vectors(void **state)
{
	check_vector(1, "", "ce546ef63c9cc60765923609b33a9a1974e96e52daf2fcf7075e2271");
	check_vector(3, "c2sp.org/XAES-256-GCM",
		     "986ec1832593df5443a179437fd083bf3fdb41abd740a21f71eb769d");
}

static EVP_MD_CTX *shake_new(void)
{
	EVP_MD_CTX *shake = EVP_MD_CTX_new();

	assert_true(EVP_DigestInit_ex(shake, EVP_shake128(), NULL));
	return shake;
}

static struct slice draw(struct decoder *d)
{
	return decode_raw(d, decode_u8(d));
}

static void gives_the_published_sum_of_random_messages(void **state)
{
	const size_t rounds = 10000, size = rounds * (MASTER_KEY_SIZE + NONCE_SIZE + 2 * 256);
	EVP_MD_CTX *source = shake_new(), *sum = shake_new();
	uint8_t *stream = malloc(size), out[256 + TAG_SIZE];
	struct decoder d = { .rest = slice_of(stream, size) };

	assert_true(EVP_DigestFinalXOF(source, stream, size));
	for (size_t round = 0; round < rounds; round++) {
		CLEANUP(lsm_master_key_freep) struct lsm_master_key *key = NULL;
		struct slice bytes = decode_raw(&d, MASTER_KEY_SIZE);
		struct slice nonce = decode_raw(&d, NONCE_SIZE);
		struct slice plain = draw(&d), associated = draw(&d);

		assert_ok(master_key_new(bytes.data, &key));
		assert_ok(
			cipher_encrypt(key, nonce.data, associated, plain, out, out + plain.size));
		assert_true(EVP_DigestUpdate(sum, out, plain.size + TAG_SIZE));
	}
	assert_true(EVP_DigestFinalXOF(sum, out, 32));
	assert_hex(out, 32, "e6b9edf2df6cec60c8cbd864e2211b597fb69a529160cd040d56c0c210081939");
	EVP_MD_CTX_free(source);
	EVP_MD_CTX_free(sum);
	free(stream);
}

/* More nonces than there are derived keys in the cache pass through it, too. */
static void any_changed_bit_fails_and_yields_nothing(void **state)
{
	CLEANUP(lsm_master_key_freep) struct lsm_master_key *key = key_of(1);
	struct {
		uint8_t nonce[NONCE_SIZE], associated[4], text[TEXT_SIZE], tag[TAG_SIZE];
	} m = { 0 };
	struct slice associated = slice_of(m.associated, 4), text = slice_of(m.text, TEXT_SIZE);
	uint8_t out[TEXT_SIZE];

	assert_ok(cipher_encrypt(key, m.nonce, associated, slice_of_string(TEXT), m.text, m.tag));
	for (size_t bit = 0; bit < 8 * sizeof(m); bit++) {
		((uint8_t *)&m)[bit / 8] ^= 1U << bit % 8;
		assert_int_equal(cipher_decrypt(key, m.nonce, associated, text, out, m.tag),
				 -EUCLEAN);
		assert_true(sodium_is_zero(out, sizeof(out)));
		((uint8_t *)&m)[bit / 8] ^= 1U << bit % 8;
		assert_ok(cipher_decrypt(key, m.nonce, associated, text, out, m.tag));
		assert_memory_equal(out, TEXT, TEXT_SIZE);
	}
}

static void a_mac_holds_only_for_its_key_place_and_bytes(void **state)
{
	CLEANUP(lsm_master_key_freep) struct lsm_master_key *key = key_of(1);
	CLEANUP(lsm_master_key_freep) struct lsm_master_key *other = key_of(3);
	struct seal_place home = { 7, 80 };
	uint8_t bytes[MAC_SIZE];
	struct slice text = slice_of_string(TEXT), mac = slice_of(bytes, sizeof(bytes));

	message_mac(key, MAC_BLOCK, home, text, bytes);
	assert_true(message_mac_holds(key, MAC_BLOCK, home, text, mac));
	assert_false(message_mac_holds(other, MAC_BLOCK, home, text, mac));
	assert_false(message_mac_holds(key, MAC_RECORD, home, text, mac));
	assert_false(message_mac_holds(key, MAC_BLOCK, (struct seal_place){ 8, 80 }, text, mac));
	assert_false(message_mac_holds(key, MAC_BLOCK, (struct seal_place){ 7, 81 }, text, mac));
	assert_false(message_mac_holds(key, MAC_BLOCK, home, slice_of(TEXT, TEXT_SIZE - 1), mac));
	assert_int_not_equal(lsm_master_key_id(key), lsm_master_key_id(other));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(gives_the_published_vectors),
		cmocka_unit_test(gives_the_published_sum_of_random_messages),
		cmocka_unit_test(any_changed_bit_fails_and_yields_nothing),
		cmocka_unit_test(a_mac_holds_only_for_its_key_place_and_bytes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
