#include "format/cipher.h"
#include "fuzz/fuzz.h"
#include "support/test_key.h"

static enum protection current;

void protection_set(enum protection protection)
{
	current = protection;
}

enum protection protection_get(void)
{
	return current;
}

const struct lsm_master_key *protection_key(void)
{
	/* test_key_if() also restarts the series of nonces, so that an input repeats its run. */
	return current == PLAIN ? NULL : test_key_if(true) ?: test_key();
}

/* The linker sends the engine's calls here. The null cipher copies, and its tags and MACs are 0. */
typeof(cipher_encrypt) __real_cipher_encrypt, __wrap_cipher_encrypt;
typeof(cipher_decrypt) __real_cipher_decrypt, __wrap_cipher_decrypt;
typeof(cipher_mac_prefixed) __real_cipher_mac_prefixed, __wrap_cipher_mac_prefixed;

int __wrap_cipher_encrypt(const struct lsm_master_key *key, const uint8_t nonce[NONCE_SIZE],
			  struct slice associated, struct slice plain, uint8_t *out,
			  uint8_t tag[TAG_SIZE])
{
	if (current != NULL_CIPHER)
		return __real_cipher_encrypt(key, nonce, associated, plain, out, tag);

	if (plain.size > 0)
		memmove(out, plain.data, plain.size);
	memset(tag, 0, TAG_SIZE);
	return 0;
}

int __wrap_cipher_decrypt(const struct lsm_master_key *key, const uint8_t nonce[NONCE_SIZE],
			  struct slice associated, struct slice stored, uint8_t *out,
			  const uint8_t tag[TAG_SIZE])
{
	static const uint8_t zeros[TAG_SIZE];

	if (current != NULL_CIPHER)
		return __real_cipher_decrypt(key, nonce, associated, stored, out, tag);

	if (stored.size > 0)
		memmove(out, stored.data, stored.size);
	return memcmp(tag, zeros, TAG_SIZE) == 0 ? 0 : -EUCLEAN;
}

void __wrap_cipher_mac_prefixed(const struct lsm_master_key *key, struct slice prefix,
				struct slice bytes, uint8_t mac[MAC_SIZE])
{
	if (current == NULL_CIPHER)
		memset(mac, 0, MAC_SIZE);
	else
		__real_cipher_mac_prefixed(key, prefix, bytes, mac);
}
