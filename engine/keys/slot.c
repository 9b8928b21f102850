#include "keys/slot.h"

#include "keys/secret.h"

#include <sodium.h>

/* libsodium's "moderate" cost. */
#define DEFAULT_PASSES 3
#define DEFAULT_MEMORY_KIB (256 * 1024)

/* Argon2id's least. A recovery key is too long to be guessed at any speed. */
#define PASSES_MIN 1
#define MEMORY_KIB_MIN 8

#define ASSOCIATED_SIZE (SLOT_SIZE - NONCE_SIZE - MASTER_KEY_SIZE - TAG_SIZE)

static bool is_known(uint32_t kind)
{
	return kind == LSM_SLOT_PASSPHRASE || kind == LSM_SLOT_RECOVERY;
}

static bool is_in_bounds(uint32_t passes, uint32_t memory_kib)
{
	return passes >= PASSES_MIN && passes <= LSM_SLOT_PASSES_MAX &&
	       memory_kib >= MEMORY_KIB_MIN && memory_kib <= LSM_SLOT_MEMORY_KIB_MAX;
}

static struct slice associated_data(const struct slot *slot, uint8_t out[ASSOCIATED_SIZE])
{
	store_le32(out, slot->kind);
	store_le32(out + 4, slot->passes);
	store_le32(out + 8, slot->memory_kib);
	store_le64(out + 12, slot->created_s);
	memcpy(out + 20, slot->salt, sizeof(slot->salt));
	return slice_of(out, ASSOCIATED_SIZE);
}

void slot_encode(const struct slot *slot, struct buffer *out)
{
	uint8_t front[ASSOCIATED_SIZE];

	buffer_append(out, associated_data(slot, front));
	buffer_append(out, slice_of(slot->nonce, sizeof(slot->nonce)));
	buffer_append(out, slice_of(slot->wrapped, sizeof(slot->wrapped)));
	buffer_append(out, slice_of(slot->tag, sizeof(slot->tag)));
}

struct slot slot_decode(struct decoder *d)
{
	struct slot slot = { 0 };

	slot.kind = decode_le32(d);
	slot.passes = decode_le32(d);
	slot.memory_kib = decode_le32(d);
	slot.created_s = decode_le64(d);
	slice_copy_to(decode_raw(d, sizeof(slot.salt)), slot.salt);
	slice_copy_to(decode_raw(d, sizeof(slot.nonce)), slot.nonce);
	slice_copy_to(decode_raw(d, sizeof(slot.wrapped)), slot.wrapped);
	slice_copy_to(decode_raw(d, sizeof(slot.tag)), slot.tag);
	if (slot.created_s > UINT64_MAX / NS_PER_S ||
	    (is_known(slot.kind) && !is_in_bounds(slot.passes, slot.memory_kib)))
		decoder_fail(d);
	return slot;
}

/* Sets the key of `recipe` from its other fields: 1, or 0 if its kind has no such secret. */
static int stretch(struct lsm_slot_recipe *recipe, struct slice secret)
{
	uint8_t digits[RECOVERY_DIGITS];
	int r = 1;

	secret = secret_trim(secret);
	if (recipe->kind == LSM_SLOT_RECOVERY)
		secret = slice_of(digits,
				  secret_as_recovery_key(secret, digits) ? sizeof(digits) : 0);

	if (secret.size == 0)
		r = 0;
	else if (sodium_init() < 0 ||
		 crypto_pwhash_argon2id(recipe->key, sizeof(recipe->key), (const char *)secret.data,
					secret.size, recipe->salt, recipe->passes,
					(size_t)recipe->memory_kib * KIB,
					crypto_pwhash_argon2id_ALG_ARGON2ID13) < 0)
		r = -ENOMEM;
	sodium_memzero(digits, sizeof(digits));
	return r;
}

int lsm_slot_derive(struct lsm_slot_recipe *recipe, const void *secret, size_t size)
{
	bool is_recovery = recipe->kind == LSM_SLOT_RECOVERY;
	int r;

	recipe->passes = recipe->passes ?: is_recovery ? PASSES_MIN : DEFAULT_PASSES;
	recipe->memory_kib = recipe->memory_kib
				     ?: is_recovery ? MEMORY_KIB_MIN
						    : DEFAULT_MEMORY_KIB;
	if (!is_known(recipe->kind) || !is_in_bounds(recipe->passes, recipe->memory_kib))
		return -EINVAL;

	r = cipher_random(recipe->salt, sizeof(recipe->salt))
		    ?: stretch(recipe, slice_of(secret, size));
	return r == 0 ? -EINVAL : MIN(r, 0);
}

int slot_wrap(const struct lsm_slot_recipe *recipe, const struct lsm_master_key *key,
	      uint64_t now_ns, struct slot *ret)
{
	CLEANUP(lsm_master_key_freep) struct lsm_master_key *wrapper = NULL;
	struct slot slot = { recipe->kind, recipe->passes, recipe->memory_kib,
			     .created_s = now_ns / NS_PER_S };
	uint8_t front[ASSOCIATED_SIZE];
	int r;

	/* A recipe that was never derived would wrap the master key under zeros. */
	if (!is_known(slot.kind) || !is_in_bounds(slot.passes, slot.memory_kib) ||
	    sodium_is_zero(recipe->key, sizeof(recipe->key)))
		return -EINVAL;

	memcpy(slot.salt, recipe->salt, sizeof(slot.salt));
	r = cipher_random(slot.nonce, sizeof(slot.nonce)) ?: master_key_new(recipe->key, &wrapper);
	if (r == 0)
		r = cipher_encrypt(wrapper, slot.nonce, associated_data(&slot, front),
				   slice_of(key->secrets->master, MASTER_KEY_SIZE), slot.wrapped,
				   slot.tag);
	if (r == 0)
		*ret = slot;
	return r;
}

/* In guarded memory. */
struct unwrapping {
	struct lsm_slot_recipe recipe;
	uint8_t master[MASTER_KEY_SIZE];
};

static int unwrap(const struct slot *slot, struct slice secret, struct unwrapping *work,
		  struct lsm_master_key **ret)
{
	CLEANUP(lsm_master_key_freep) struct lsm_master_key *wrapper = NULL;
	uint8_t front[ASSOCIATED_SIZE];
	int r;

	work->recipe = (struct lsm_slot_recipe){ slot->kind, slot->passes,
						 .memory_kib = slot->memory_kib };
	memcpy(work->recipe.salt, slot->salt, sizeof(slot->salt));
	r = stretch(&work->recipe, secret);
	if (r <= 0)
		return r;

	r = master_key_new(work->recipe.key, &wrapper);
	if (r == 0)
		r = cipher_decrypt(wrapper, slot->nonce, associated_data(slot, front),
				   slice_of(slot->wrapped, MASTER_KEY_SIZE), work->master,
				   slot->tag);
	if (r < 0)
		return r == -EUCLEAN ? 0 : r;
	return master_key_new(work->master, ret) ?: 1;
}

int slot_unwrap(const struct slot *slot, struct slice secret, struct lsm_master_key **ret)
{
	struct unwrapping *work;
	int r;

	if (!is_known(slot->kind))
		return 0;

	work = sodium_init() < 0 ? NULL : sodium_malloc(sizeof(*work));
	r = work ? unwrap(slot, secret, work, ret) : -ENOMEM;
	sodium_free(work);
	return r;
}
