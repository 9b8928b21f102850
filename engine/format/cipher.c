#include "format/cipher.h"

#include <assert.h>
#include <limits.h>
#include <openssl/evp.h>
#include <sodium.h>
#include <sys/random.h>

#define AES_BLOCK 16
#define NONCE_HALF (NONCE_SIZE / 2)

/* A compaction reads from a few tables in turn, and writes to one. */
#define DERIVED_KEYS 4

struct derived_key {
	EVP_CIPHER_CTX *gcm;
	bool valid;
	uint8_t nonce_half[NONCE_HALF];
};

/* Used by one thread at a time. Setting it up costs more than encrypting 4 KiB does. */
struct cipher_context {
	EVP_CIPHER_CTX *aes;
	struct derived_key keys[DERIVED_KEYS];
	unsigned oldest;
};

int cipher_random(void *bytes, size_t size)
{
	return getentropy(bytes, size) < 0 ? -errno : 0;
}

static void context_free(struct cipher_context *context)
{
	if (!context)
		return;

	EVP_CIPHER_CTX_free(context->aes);
	for (size_t i = 0; i < DERIVED_KEYS; i++)
		EVP_CIPHER_CTX_free(context->keys[i].gcm);
	free(context);
}
DEFINE_CLEANUP(struct cipher_context, context_free)

static bool evp_new(const EVP_CIPHER *cipher, EVP_CIPHER_CTX **ret)
{
	*ret = EVP_CIPHER_CTX_new();
	return *ret && EVP_EncryptInit_ex2(*ret, cipher, NULL, NULL, NULL);
}

static struct cipher_context *context_new(void)
{
	CLEANUP(context_freep) struct cipher_context *context = calloc(1, sizeof(*context));

	if (!context || !evp_new(EVP_aes_256_ecb(), &context->aes))
		return NULL;
	for (size_t i = 0; i < DERIVED_KEYS; i++)
		if (!evp_new(EVP_aes_256_gcm(), &context->keys[i].gcm))
			return NULL;
	return TAKE(context);
}

/* Contexts wait in the key and not in the thread, so that freeing the key wipes them all. */
static _Atomic(struct cipher_context *) *idle_place(const struct lsm_master_key *key)
{
	static atomic_uint threads;
	static _Thread_local unsigned number;

	if (number == 0)
		number = atomic_fetch_add(&threads, 1) + 1;
	return &((struct lsm_master_key *)key)->idle[number % IDLE_CONTEXTS];
}

static struct cipher_context *context_take(const struct lsm_master_key *key)
{
	return atomic_exchange(idle_place(key), NULL) ?: context_new();
}

static void context_return(const struct lsm_master_key *key, struct cipher_context *context)
{
	context_free(atomic_exchange(idle_place(key), context));
}

/* OpenSSL's memory is not locked, so the master key is in it only for the length of this call. */
static bool master_encrypt(const struct lsm_master_key *key, struct cipher_context *context,
			   uint8_t *blocks, int size)
{
	static const uint8_t no_key[MASTER_KEY_SIZE];
	bool done = EVP_EncryptInit_ex2(context->aes, NULL, key->secrets->master, NULL, NULL) &&
		    EVP_EncryptUpdate(context->aes, blocks, &size, blocks, size);

	return EVP_EncryptInit_ex2(context->aes, NULL, no_key, NULL, NULL) && done;
}

/* Steps 1 and 2 of the specification. */
int cipher_prepare(struct lsm_master_key *key)
{
	CLEANUP(context_freep) struct cipher_context *context = context_new();
	uint8_t *subkey = key->secrets->cmac_subkey;
	uint8_t carry;

	memset(subkey, 0, AES_BLOCK);
	if (!context || !master_encrypt(key, context, subkey, AES_BLOCK))
		return -ENOMEM;

	carry = subkey[0] >> 7;
	for (size_t i = 0; i < AES_BLOCK - 1; i++)
		subkey[i] = (uint8_t)(subkey[i] << 1 | subkey[i + 1] >> 7);
	subkey[AES_BLOCK - 1] = (uint8_t)(subkey[AES_BLOCK - 1] << 1 ^ carry * 0x87);
	return 0;
}

void cipher_forget(struct lsm_master_key *key)
{
	for (size_t i = 0; i < IDLE_CONTEXTS; i++)
		context_free(atomic_exchange(&key->idle[i], NULL));
}

/* Steps 3 to 5. */
static bool derive(const struct lsm_master_key *key, struct cipher_context *context,
		   const uint8_t nonce[NONCE_SIZE], uint8_t out[2 * AES_BLOCK])
{
	for (size_t half = 0; half < 2; half++) {
		uint8_t *block = out + half * AES_BLOCK;

		memcpy(block, (uint8_t[]){ 0, (uint8_t)(half + 1), 'X', 0 }, 4);
		memcpy(block + 4, nonce, NONCE_HALF);
		for (size_t i = 0; i < AES_BLOCK; i++)
			block[i] ^= key->secrets->cmac_subkey[i];
	}
	return master_encrypt(key, context, out, 2 * AES_BLOCK);
}

/* AES-256-GCM, ready for a message under `nonce`; or NULL. */
static EVP_CIPHER_CTX *gcm_start(const struct lsm_master_key *key, struct cipher_context *context,
				 const uint8_t nonce[NONCE_SIZE], bool encrypt)
{
	const uint8_t *iv = nonce + NONCE_HALF;
	struct derived_key *derived;
	uint8_t bytes[2 * AES_BLOCK];

	for (derived = context->keys; derived < context->keys + DERIVED_KEYS; derived++)
		if (derived->valid && memcmp(derived->nonce_half, nonce, NONCE_HALF) == 0)
			return EVP_CipherInit_ex2(derived->gcm, NULL, NULL, iv, encrypt, NULL)
				       ? derived->gcm
				       : NULL;

	derived = &context->keys[context->oldest++ % DERIVED_KEYS];
	memcpy(derived->nonce_half, nonce, NONCE_HALF);
	derived->valid = derive(key, context, nonce, bytes) &&
			 EVP_CipherInit_ex2(derived->gcm, NULL, bytes, iv, encrypt, NULL);
	sodium_memzero(bytes, sizeof(bytes));
	return derived->valid ? derived->gcm : NULL;
}

/* With `out` NULL, `in` is associated data. */
static bool gcm_update(EVP_CIPHER_CTX *gcm, struct slice in, uint8_t *out)
{
	int size;

	assert(in.size <= INT_MAX);
	return in.size == 0 || EVP_CipherUpdate(gcm, out, &size, in.data, (int)in.size);
}

int cipher_encrypt(const struct lsm_master_key *key, const uint8_t nonce[NONCE_SIZE],
		   struct slice associated, struct slice plain, uint8_t *out, uint8_t tag[TAG_SIZE])
{
	struct cipher_context *context = context_take(key);
	EVP_CIPHER_CTX *gcm = context ? gcm_start(key, context, nonce, true) : NULL;
	int size;
	bool done = gcm && gcm_update(gcm, associated, NULL) && gcm_update(gcm, plain, out) &&
		    EVP_EncryptFinal_ex(gcm, tag, &size) &&
		    EVP_CIPHER_CTX_ctrl(gcm, EVP_CTRL_AEAD_GET_TAG, TAG_SIZE, tag) > 0;

	context_return(key, context);
	return done ? 0 : -ENOMEM;
}

int cipher_decrypt(const struct lsm_master_key *key, const uint8_t nonce[NONCE_SIZE],
		   struct slice associated, struct slice stored, uint8_t *out,
		   const uint8_t tag[TAG_SIZE])
{
	struct cipher_context *context = context_take(key);
	EVP_CIPHER_CTX *gcm = context ? gcm_start(key, context, nonce, false) : NULL;
	uint8_t expected[TAG_SIZE];
	int size, r = -ENOMEM;

	memcpy(expected, tag, TAG_SIZE);
	if (gcm && EVP_CIPHER_CTX_ctrl(gcm, EVP_CTRL_AEAD_SET_TAG, TAG_SIZE, expected) > 0 &&
	    gcm_update(gcm, associated, NULL) && gcm_update(gcm, stored, out))
		r = EVP_DecryptFinal_ex(gcm, expected, &size) > 0 ? 0 : -EUCLEAN;

	context_return(key, context);
	if (r < 0 && stored.size > 0)
		memset(out, 0, stored.size);
	return r;
}

void cipher_mac_prefixed(const struct lsm_master_key *key, struct slice prefix, struct slice bytes,
			 uint8_t mac[MAC_SIZE])
{
	crypto_generichash_blake2b_state state;

	crypto_generichash_blake2b_init(&state, key->secrets->mac, MASTER_KEY_SIZE, MAC_SIZE);
	crypto_generichash_blake2b_update(&state, prefix.data, prefix.size);
	crypto_generichash_blake2b_update(&state, bytes.data, bytes.size);
	crypto_generichash_blake2b_final(&state, mac, MAC_SIZE);
}

void cipher_mac(const struct lsm_master_key *key, struct slice message, uint8_t mac[MAC_SIZE])
{
	cipher_mac_prefixed(key, slice_of(NULL, 0), message, mac);
}

bool cipher_mac_holds(const struct lsm_master_key *key, struct slice message,
		      const uint8_t mac[MAC_SIZE])
{
	uint8_t expected[MAC_SIZE];

	cipher_mac(key, message, expected);
	return crypto_verify_16(expected, mac) == 0;
}
