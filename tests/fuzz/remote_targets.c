/* The head of a remote, a stub and the file REMOTE. */
#include "format/hash.h"
#include "fuzz/fuzz.h"
#include "lsm_check.h"
#include "remote/remote_state.h"
#include "remote/stub.h"
#include "support/memory_objects.h"
#include "support/random.h"

#define URL "s3://fuzz"

/* What all seeds come from. It lasts for as long as the process. */
static struct {
	struct server *server;
	struct lsm_storage *evicted; /* pulled from it */
} world;

static void put_values(struct lsm *db, struct random *random, unsigned count)
{
	while (count-- > 0) {
		uint8_t key = (uint8_t)random_below(random, 24), value[200];

		random_fill(random, value, sizeof(value));
		REQUIRE(lsm_put(db, 0, &key, 1, value, sizeof(value), NULL) == 0);
	}
}

/* Its head has tables, segments, a pack, a snapshot, a log to replay and dead objects. */
static void make_world(void)
{
	CLEANUP(storage_freep) struct lsm_storage *storage = NULL;
	CLEANUP(client_freep) struct lsm_objects *client = NULL;
	struct random random = { 1 };
	struct lsm_options options;
	uint64_t seed = 1;
	struct lsm *db;

	if (world.server)
		return;

	world.server = server_new();
	client = client_new(world.server, URL);
	storage = storage_new();
	lsm_options_init(&options);
	options_for_fuzzing(&options, storage, &seed);
	options.create = true;
	REQUIRE(lsm_open(NULL, &options, &db, NULL) == 0);
	put_values(db, &random, 60);
	REQUIRE(lsm_push(db, client, NULL, NULL, NULL, NULL, NULL) == 0);
	REQUIRE(lsm_compact(db) == 0 && lsm_snapshot_create(db, "kept", NULL) == 0);
	put_values(db, &random, 3);
	REQUIRE(lsm_flush(db) == 0);
	put_values(db, &random, 3);
	memory_storage_set_fault(
		storage, &(struct memory_fault){ CALL_CREATE, ".sst", .outcome.error = -ENOSPC });
	REQUIRE(lsm_push(db, client, NULL, NULL, NULL, NULL, NULL) == 0 && lsm_close(db) == 0);

	options.storage = world.evicted = storage_new();
	REQUIRE(lsm_pull(client, NULL, &options, &(struct lsm_pull_options){ .evicted = true },
			 NULL, NULL) == 0);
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

	make_world();
	REQUIRE(server_get(world.server, HEAD_NAME, &bytes));
	seeds_add(seeds, buffer_slice(&bytes));
}

static bool run_head(struct slice input)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	CLEANUP(server_freep) struct server *server = NULL;
	CLEANUP(client_freep) struct lsm_objects *client = NULL;
	CLEANUP(storage_freep) struct lsm_storage *bucket = NULL, *pulled = storage_new();
	struct lsm_verify_result result = { 0 };
	struct lsm_options options;
	uint64_t seed = 1;
	int verified;

	make_world();
	server = server_copy(world.server);
	client = client_new(server, URL);
	reseal_envelope(input, &bytes);
	server_put(server, HEAD_NAME, buffer_slice(&bytes));
	if (lsm_bucket_open(client, &(struct lsm_bucket_options){ .cache_size = 64 * KIB }, &bucket,
			    NULL, NULL) < 0)
		return false;

	lsm_options_init(&options);
	options_for_fuzzing(&options, bucket, &seed);
	verified = lsm_verify(NULL, &options, NULL, &result, NULL);
	options.storage = pulled;
	return lsm_pull(client, NULL, &options, NULL, NULL, NULL) == 0 && verified == 0 &&
	       result.errors == 0;
}

static int add_stub(void *seeds, const char *name)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };

	if (strstr(name, STUB_SUFFIX) && memory_storage_get(world.evicted, name, &bytes) == 0)
		seeds_add(seeds, buffer_slice(&bytes));
	return 0;
}

static void seed_stub(struct seeds *seeds)
{
	make_world();
	REQUIRE(storage_list(world.evicted, add_stub, seeds) == 0);
}

/* Whether the pulled store verifies with `bytes` as that file. */
static bool verifies_with(const char *name, struct slice bytes)
{
	CLEANUP(storage_freep) struct lsm_storage *storage = NULL;
	CLEANUP(client_freep) struct lsm_objects *client = NULL;
	struct lsm_verify_result result = { 0 };
	struct lsm_remote_options remote;
	struct lsm_options options;
	uint64_t seed = 1;

	make_world();
	REQUIRE(memory_storage_crash(world.evicted, CRASH_KEEP_ALL, 0, &storage) == 0);
	REQUIRE(memory_storage_put(storage, name, bytes) == 0);
	lsm_options_init(&options);
	options_for_fuzzing(&options, storage, &seed);
	lsm_remote_options_init(&remote);
	client = client_new(world.server, URL);
	remote.objects = client;
	options.remote = &remote;
	return lsm_verify(NULL, &options, NULL, &result, NULL) == 0 &&
	       result.errors + result.notes == 0;
}

static bool run_stub(struct slice input)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	struct stub stub;

	reseal_envelope(input, &bytes);
	return stub_decode(buffer_slice(&bytes), &stub) == 0 &&
	       verifies_with(stub_name_of(stub.file.kind, stub.file.number).text,
			     buffer_slice(&bytes));
}

static void seed_ties(struct seeds *seeds)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };

	make_world();
	REQUIRE(memory_storage_get(world.evicted, REMOTE_STATE_NAME, &bytes) == 0);
	seeds_add(seeds, buffer_slice(&bytes));
}

static bool run_ties(struct slice input)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 }, again = { 0 };
	CLEANUP(remote_state_release) struct remote_state ties = { 0 }, copy = { 0 };

	reseal_envelope(input, &bytes);
	if (remote_state_decode(buffer_slice(&bytes), &ties) < 0)
		return false;

	REQUIRE(remote_state_encode(&ties, &again) == 0 &&
		remote_state_decode(buffer_slice(&again), &copy) == 0);
	REQUIRE(copy.count == ties.count);
	return true;
}

const struct fuzz_target fuzz_head = { "head", seed_head, run_head };
const struct fuzz_target fuzz_stub = { "stub", seed_stub, run_stub };
const struct fuzz_target fuzz_ties = { "ties", seed_ties, run_ties };
