/* The file KEYS, as the only copy of a store's key slots. */
#include "fuzz/fuzz.h"
#include "keys/slot_list.h"

#define SECRET "0123-4567-89AB-CDEF-GHJK-MNPQ-RSTV-WXYZ"
/* A mutated cost may be within the bounds, and still take seconds. */
#define COST_KIB_MAX 1024

static const uint8_t master[LSM_MASTER_KEY_SIZE] = { 1, 2, 3 };

static void seed_slots(struct seeds *seeds)
{
	CLEANUP(lsm_master_key_freep) struct lsm_master_key *key = NULL;

	REQUIRE(lsm_master_key_import(master, &key) == 0);
	for (unsigned count = 1; count <= LSM_SLOTS_MAX; count++) {
		struct lsm_slot_recipe recipe = { count % 2 ? LSM_SLOT_PASSPHRASE
							    : LSM_SLOT_RECOVERY,
						  .passes = 1, .memory_kib = 8 };
		CLEANUP(buffer_release) struct buffer bytes = { 0 };

		REQUIRE(lsm_slot_derive(&recipe, SECRET, strlen(SECRET)) == 0 &&
			lsm_master_key_add_slot(key, &recipe) == 0 &&
			slot_list_encode(key->slots, &bytes) == 0);
		seeds_add(seeds, buffer_slice(&bytes));
	}
}

static bool is_cheap(const struct lsm_slots *slots)
{
	struct lsm_slot_info info;
	bool cheap = true;

	for (unsigned number = 0; number < LSM_SLOTS_MAX; number++) {
		if (!lsm_slots_info(slots, number, &info) || info.kind > LSM_SLOT_RECOVERY)
			continue;
		REQUIRE(info.passes <= LSM_SLOT_PASSES_MAX &&
			info.memory_kib <= LSM_SLOT_MEMORY_KIB_MAX);
		cheap &= info.passes * info.memory_kib <= COST_KIB_MAX;
	}
	return cheap;
}

/* Only a list that the master key's holder made may unlock, and only to that key. */
static void try_secret(const struct lsm_slots *slots, struct slice stored)
{
	CLEANUP(lsm_master_key_freep) struct lsm_master_key *key = NULL;
	CLEANUP(buffer_release) struct buffer again = { 0 };
	int r = lsm_slots_unlock(slots, SECRET, strlen(SECRET), &key, NULL);
	size_t signed_size = stored.size - MAC_SIZE - sizeof(uint64_t);

	REQUIRE(r == 0 || r == -EKEYREJECTED || r == -EUCLEAN);
	if (r < 0)
		return;

	REQUIRE(memcmp(key->secrets->master, master, sizeof(master)) == 0);
	REQUIRE(cipher_mac_holds(key, slice_of(stored.data, signed_size),
				 stored.data + signed_size));
	REQUIRE(slot_list_encode(key->slots, &again) == 0 &&
		slice_equal(buffer_slice(&again), stored));
}

static bool run_slots(struct slice input)
{
	CLEANUP(storage_freep) struct lsm_storage *storage = storage_new();
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	struct lsm_slots *slots = NULL;

	reseal_envelope(input, &bytes);
	REQUIRE(memory_storage_put(storage, "KEYS", buffer_slice(&bytes)) == 0);
	if (lsm_slots_read(NULL, storage, &slots, NULL) <= 0)
		return false;

	if (is_cheap(slots))
		try_secret(slots, buffer_slice(&bytes));
	lsm_slots_free(slots);
	return true;
}

DEFINE_TARGET(slots, slots, PLAIN);
