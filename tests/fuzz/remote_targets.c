/* The head of a remote, a stub and the file REMOTE. */
#include "format/hash.h"
#include "fuzz/fuzz.h"
#include "lsm_check.h"
#include "lsm_keys.h"
#include "remote/remote_state.h"
#include "remote/stub.h"
#include "support/memory_objects.h"
#include "support/random.h"

#define URL "s3://fuzz"

/* What all seeds come from. */
struct world {
	struct server *server;
	struct lsm_storage *evicted; /* pulled from it */
};

static void put_values(struct lsm *db, struct random *random, unsigned count)
{
	while (count-- > 0) {
		uint8_t key = (uint8_t)random_below(random, 24), value[200];

		random_fill(random, value, sizeof(value));
		REQUIRE(lsm_put(db, 0, &key, 1, value, sizeof(value), NULL) == 0);
	}
}

static void add_slot(struct lsm *db)
{
	struct lsm_slot_recipe recipe = { LSM_SLOT_PASSPHRASE, .passes = 1, .memory_kib = 8 };

	REQUIRE(lsm_slot_derive(&recipe, "secret", 6) == 0 &&
		lsm_slot_add(db, &recipe, NULL, NULL) == 0);
}

/* Its head has tables, segments, a pack, a snapshot, a log to replay and dead objects. */
static void make_world(struct world *world)
{
	CLEANUP(storage_freep) struct lsm_storage *storage = NULL;
	CLEANUP(client_freep) struct lsm_objects *client = NULL;
	struct random random = { 1 };
	struct lsm_options options;
	uint64_t seed = 1;
	struct lsm *db;

	world->server = server_new();
	client = client_new(world->server, URL);
	storage = storage_new();
	lsm_options_init(&options);
	options_for_fuzzing(&options, storage, &seed);
	options.create = true;
	REQUIRE(lsm_open(NULL, &options, &db, NULL) == 0);
	if (options.key)
		add_slot(db);
	put_values(db, &random, 60);
	REQUIRE(lsm_push(db, client, NULL, NULL, NULL, NULL, NULL) == 0);
	REQUIRE(lsm_compact(db) == 0 && lsm_snapshot_create(db, "kept", NULL) == 0);
	put_values(db, &random, 3);
	REQUIRE(lsm_flush(db) == 0);
	put_values(db, &random, 3);
	memory_storage_set_fault(
		storage, &(struct memory_fault){ CALL_CREATE, ".sst", .outcome.error = -ENOSPC });
	REQUIRE(lsm_push(db, client, NULL, NULL, NULL, NULL, NULL) == 0 && lsm_close(db) == 0);

	options.storage = world->evicted = storage_new();
	REQUIRE(lsm_pull(client, NULL, &options, &(struct lsm_pull_options){ .evicted = true },
			 NULL, NULL) == 0);
}

/* It lasts for as long as the process. */
static const struct world *get_world(void)
{
	static struct world worlds[PROTECTION_COUNT];
	struct world *world = &worlds[protection_get()];

	if (!world->server)
		make_world(world);
	return world;
}

void reseal_envelope(struct slice input, struct buffer *out)
{
	REQUIRE(buffer_assign(out, input) == 0);
	if (out->size >= CHECKSUM_SIZE)
		store_le64(out->data + out->size - CHECKSUM_SIZE,
			   hash_bytes(slice_of(out->data, out->size - CHECKSUM_SIZE)));
}

static void seed_head(struct seeds *seeds)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };

	REQUIRE(server_get(get_world()->server, HEAD_NAME, &bytes));
	seeds_add(seeds, buffer_slice(&bytes));
}

static bool bucket_verifies(struct lsm_objects *client, const struct lsm_master_key *key)
{
	const struct lsm_bucket_options reading = { .cache_size = 64 * KIB, .key = key };
	CLEANUP(storage_freep) struct lsm_storage *bucket = NULL;
	struct lsm_verify_result result = { 0 };
	struct lsm_options options;
	uint64_t seed = 1;

	if (lsm_bucket_open(client, &reading, &bucket, NULL, NULL) < 0)
		return false;

	lsm_options_init(&options);
	options_for_fuzzing(&options, bucket, &seed);
	options.key = key;
	return lsm_verify(NULL, &options, NULL, &result, NULL) == 0 && result.errors == 0;
}

static bool can_be_pulled(struct lsm_objects *client)
{
	CLEANUP(storage_freep) struct lsm_storage *pulled = storage_new();
	struct lsm_options options;
	uint64_t seed = 1;

	lsm_options_init(&options);
	options_for_fuzzing(&options, pulled, &seed);
	return lsm_pull(client, NULL, &options, NULL, NULL, NULL) == 0;
}

static bool passes_without_key(struct lsm_objects *client)
{
	struct lsm_slots *slots = NULL;
	int r = lsm_slots_fetch(client, &slots, NULL);

	lsm_slots_free(slots);
	return bucket_verifies(client, NULL) && r > 0;
}

static bool run_head(struct slice input)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 }, genuine = { 0 };
	CLEANUP(server_freep) struct server *server = server_copy(get_world()->server);
	CLEANUP(client_freep) struct lsm_objects *client = client_new(server, URL);
	bool checksums_hold, verified, pulled;

	REQUIRE(server_get(server, HEAD_NAME, &genuine));
	reseal_envelope(input, &bytes);
	server_put(server, HEAD_NAME, buffer_slice(&bytes));
	checksums_hold = protection_get() != PLAIN && passes_without_key(client);
	verified = bucket_verifies(client, protection_key());
	pulled = can_be_pulled(client);
	if (protection_get() != REAL_CIPHER)
		return verified && pulled;

	if (verified || pulled)
		REQUIRE(bytes.data && genuine.data &&
			slice_equal(buffer_slice(&bytes), buffer_slice(&genuine)));
	return checksums_hold;
}

static int add_stub(void *seeds, const char *name)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };

	if (strstr(name, STUB_SUFFIX) &&
	    memory_storage_get(get_world()->evicted, name, &bytes) == 0)
		seeds_add(seeds, buffer_slice(&bytes));
	return 0;
}

static void seed_stub(struct seeds *seeds)
{
	REQUIRE(storage_list(get_world()->evicted, add_stub, seeds) == 0);
}

/* Whether the pulled store verifies with `bytes` as that file. */
static bool verifies_with(const char *name, struct slice bytes, const struct lsm_master_key *key)
{
	CLEANUP(storage_freep) struct lsm_storage *storage = NULL;
	CLEANUP(client_freep) struct lsm_objects *client = NULL;
	struct lsm_verify_result result = { 0 };
	struct lsm_remote_options remote;
	struct lsm_options options;
	uint64_t seed = 1;

	REQUIRE(memory_storage_crash(get_world()->evicted, CRASH_KEEP_ALL, 0, &storage) == 0);
	REQUIRE(memory_storage_put(storage, name, bytes) == 0);
	lsm_options_init(&options);
	options_for_fuzzing(&options, storage, &seed);
	lsm_remote_options_init(&remote);
	client = client_new(get_world()->server, URL);
	remote.objects = client;
	options.remote = &remote;
	options.key = key;
	return lsm_verify(NULL, &options, NULL, &result, NULL) == 0 &&
	       result.errors + result.notes == 0;
}

static bool run_stub(struct slice input)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	struct stub stub;
	bool intact;

	reseal_envelope(input, &bytes);
	if (stub_decode(buffer_slice(&bytes), &stub) < 0)
		return false;

	intact = verifies_with(stub_name_of(stub.file.kind, stub.file.number).text,
			       buffer_slice(&bytes), protection_key());
	if (protection_get() != PLAIN)
		verifies_with(stub_name_of(stub.file.kind, stub.file.number).text,
			      buffer_slice(&bytes), NULL);
	return intact;
}

static void seed_remote_state(struct seeds *seeds)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };

	REQUIRE(memory_storage_get(get_world()->evicted, REMOTE_STATE_NAME, &bytes) == 0);
	seeds_add(seeds, buffer_slice(&bytes));
}

static bool run_remote_state(struct slice input)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 }, again = { 0 };
	CLEANUP(remote_state_release) struct remote_state state = { 0 }, copy = { 0 };

	reseal_envelope(input, &bytes);
	if (remote_state_decode(buffer_slice(&bytes), &state) < 0)
		return false;

	REQUIRE(remote_state_encode(&state, &again) == 0 &&
		remote_state_decode(buffer_slice(&again), &copy) == 0);
	REQUIRE(copy.count == state.count);
	return true;
}

DEFINE_TARGET(head, head, PLAIN);
DEFINE_TARGET(stub, stub, PLAIN);
DEFINE_TARGET(remote_state, remote_state, PLAIN);
DEFINE_TARGET(encrypted_head, head, NULL_CIPHER);
DEFINE_TARGET(encrypted_stub, stub, NULL_CIPHER);
DEFINE_TARGET(forged_head, head, REAL_CIPHER);
