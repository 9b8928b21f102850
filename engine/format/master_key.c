#include "format/master_key.h"

#include "format/cipher.h"

#include <sodium.h>

static void derive(const struct key_secrets *secrets, const char *label,
		   uint8_t out[MASTER_KEY_SIZE])
{
	crypto_generichash_blake2b(out, MASTER_KEY_SIZE, (const uint8_t *)label, strlen(label),
				   secrets->master, MASTER_KEY_SIZE);
}

int master_key_new(const uint8_t bytes[MASTER_KEY_SIZE], struct lsm_master_key **ret)
{
	CLEANUP(lsm_master_key_freep) struct lsm_master_key *key = NULL;
	uint8_t id[MASTER_KEY_SIZE];
	int r;

	if (sodium_init() < 0)
		return -EIO;

	key = calloc(1, sizeof(*key));
	if (!key)
		return -ENOMEM;

	key->references = 1;
	key->secrets = sodium_malloc(sizeof(*key->secrets));
	if (!key->secrets)
		return -ENOMEM;

	memcpy(key->secrets->master, bytes, MASTER_KEY_SIZE);
	derive(key->secrets, "lsmfs mac key", key->secrets->mac);
	derive(key->secrets, "lsmfs key id", id);
	key->id = load_le64(id) | 1;

	r = cipher_prepare(key);
	if (r < 0)
		return r;

	*ret = TAKE(key);
	return 0;
}

int lsm_master_key_generate(struct lsm_master_key **ret)
{
	uint8_t bytes[MASTER_KEY_SIZE];
	int r = cipher_random(bytes, sizeof(bytes)) ?: master_key_new(bytes, ret);

	sodium_memzero(bytes, sizeof(bytes));
	return r;
}

void lsm_master_key_export(const struct lsm_master_key *key, uint8_t bytes[LSM_MASTER_KEY_SIZE])
{
	memcpy(bytes, key->secrets->master, MASTER_KEY_SIZE);
}

int lsm_master_key_import(const uint8_t bytes[LSM_MASTER_KEY_SIZE], struct lsm_master_key **ret)
{
	return master_key_new(bytes, ret);
}

/* As in sodium_malloc(), a limit on locked memory is no reason to go without the store. */
void lsm_master_key_relock(const struct lsm_master_key *key)
{
	if (key)
		sodium_mlock(key->secrets, sizeof(*key->secrets));
}

struct lsm_master_key *master_key_ref(const struct lsm_master_key *key)
{
	struct lsm_master_key *held = (struct lsm_master_key *)key;

	if (held)
		atomic_fetch_add(&held->references, 1);
	return held;
}

void lsm_master_key_free(struct lsm_master_key *key)
{
	if (!key || atomic_fetch_sub(&key->references, 1) > 1)
		return;

	cipher_forget(key);
	sodium_free(key->secrets);
	free(key->slots);
	free(key);
}

uint64_t lsm_master_key_id(const struct lsm_master_key *key)
{
	return key->id;
}
