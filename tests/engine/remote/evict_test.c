/* Stores that are larger than their directory. */
#include "inspect/walk.h"
#include "site.h"

#include <stdio.h>

#define BULK_SIZE (32 * KIB)

static struct site *evicted_site(struct server *server, uint64_t steps)
{
	struct site *site = site_started(server, MIB);

	site_write(site, steps);
	assert_ok(site_wait(site));
	assert_true(site_status(site).evicted_bytes > MIB);
	return site;
}

/* Beside the keys of the steps. */
static int put_bulk(struct site *site, unsigned number)
{
	uint8_t key[8] = "bulk", value[BULK_SIZE];

	store_be32(key + 4, number);
	random_fill(&(struct random){ number }, value, sizeof(value));
	return lsm_put(site->db, 0, key, sizeof(key), value, sizeof(value), NULL);
}

static void expect_bulk(struct site *site, unsigned number)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	uint8_t key[8] = "bulk", expected[BULK_SIZE];

	store_be32(key + 4, number);
	random_fill(&(struct random){ number }, expected, sizeof(expected));
	assert_int_equal(lsm_get(site->db, NULL, 0, key, sizeof(key), &value), 1);
	assert_memory_equal(value.data, expected, sizeof(expected));
}

static void a_store_of_ten_times_its_local_size_stays_within_it(void **state)
{
	SITE *site = site_started(*state, 4 * MIB);
	unsigned count = 40 * MIB / BULK_SIZE;
	struct lsm_object_traffic before;
	struct lsm_space space;

	for (unsigned i = 0; i < count; i++) {
		assert_ok(put_bulk(site, i));
		expect_bulk(site, i / 2);
		assert_true(memory_storage_used(site->storage) < 4 * MIB + 512 * KIB);
	}
	assert_ok(lsm_space(site->db, &space));
	assert_true(space.used > 40 * MIB && space.available >= UINT64_C(1) << 50);
	assert_true(site_status(site).local_bytes <= 4 * MIB + 128 * KIB);
	assert_true(client_traffic(site->client).sent_bytes < 43 * MIB);

	site_close(site);
	assert_string_equal(name_ending(site->storage, "CACHE").text, "");
	assert_ok(site_open(site));
	before = client_traffic(site->client);
	for (unsigned i = 0; i < count; i++)
		expect_bulk(site, i);
	assert_true(client_traffic(site->client).received_bytes - before.received_bytes < 41 * MIB);
}

static void reads_in_order_fetch_ahead_and_others_do_not(void **state)
{
	SITE *site = site_new(*state, NULL), *twin = NULL;
	unsigned count = 16 * MIB / BULK_SIZE;
	struct lsm_object_traffic before;

	site->options.segment_size = site->options.memtable_size = 4 * MIB;
	assert_ok(site_open(site));
	for (unsigned i = 0; i < count; i++)
		assert_ok(put_bulk(site, i));
	assert_ok(site_push(site, false));

	twin = site_pulled(*state, &(struct lsm_pull_options){ .evicted = true });
	assert_true(client_traffic(twin->client).received_bytes < 100 * KIB);
	expect_bulk(twin, 300);
	assert_true(client_traffic(twin->client).received_bytes < 256 * KIB);

	before = client_traffic(twin->client);
	for (unsigned i = 0; i < count; i++)
		expect_bulk(twin, i);
	assert_true(client_traffic(twin->client).requests - before.requests < 20);

	/* What rots in the cache is fetched again. */
	before = client_traffic(twin->client);
	assert_ok(memory_storage_flip(twin->storage, "CACHE", MIB, 1));
	for (unsigned i = 0; i < count; i++)
		expect_bulk(twin, i);
	assert_int_equal(client_traffic(twin->client).requests - before.requests, 1);
}

static void a_host_smaller_than_the_local_size_is_enough(void **state)
{
	SITE *site = site_new(*state, NULL);
	struct lsm_space space;
	unsigned count = 0;
	int r;

	memory_storage_set_limit(site->storage, 4 * MIB);
	site_push_continuously(site, GIB);
	assert_ok(site_open(site));
	while (count < 12 * MIB / BULK_SIZE)
		assert_ok(put_bulk(site, count++));

	client_set_fate(site->client, FATE_FAILS);
	while ((r = put_bulk(site, count)) == 0)
		count++;
	assert_int_equal(r, -ENOSPC);
	assert_ok(lsm_space(site->db, &space));
	assert_true(space.available < MIB);

	client_set_fate(site->client, FATE_WORKS);
	site_pass(site, 60);
	assert_ok(put_bulk(site, count));
	for (unsigned i = 0; i <= count; i++)
		expect_bulk(site, i);
}

static void a_capacity_counts_evicted_files(void **state)
{
	SITE *site = site_new(*state, NULL);
	unsigned count = 0;
	int r;

	site->options.capacity = 6 * MIB;
	site_push_continuously(site, MIB);
	assert_ok(site_open(site));
	while ((r = put_bulk(site, count)) == 0)
		assert_true(++count < 6 * MIB / BULK_SIZE);
	assert_int_equal(r, -ENOSPC);
	assert_true(count > 5 * MIB / BULK_SIZE);

	assert_ok(lsm_delete(site->db, 0, "bulk\0\0\0\0", 8, NULL));
	assert_ok(lsm_delete(site->db, 0, "bulk\0\0\0\1", 8, NULL));
	assert_ok(put_bulk(site, count));
}

static struct lsm_verify_result verify(struct site *site)
{
	struct lsm_verify_result result;

	assert_ok(lsm_verify(NULL, &site->options, NULL, &result, NULL));
	return result;
}

static void a_server_that_is_down_is_never_taken_for_damage(void **state)
{
	SITE *site = evicted_site(*state, 400);
	struct lsm_verify_result result;
	uint64_t digest;

	client_set_fate(site->client, FATE_FAILS);
	assert_int_equal(read_all(site->db), -EREMOTEIO);
	expect_text(&site->warning, "is evicted");
	site_write(site, 300);
	assert_ok(lsm_compact(site->db));
	assert_ok(lsm_scrub(site->db, NULL, &result));
	assert_true(result.errors == 0 && result.unread_files > 0);
	assert_ok(lsm_failure(site->db));
	site_close(site);

	digest = memory_storage_digest(site->storage);
	for (int connected = 0; connected < 2; connected++) {
		site->options.remote = connected ? &site->remote : NULL;
		result = verify(site);
		assert_true(result.errors == 0 && result.notes == 1);
		assert_true(result.evicted_files > 0 &&
			    result.unread_files == result.evicted_files);
		assert_ok(lsm_repair(NULL, &site->options, NULL, NULL, NULL));
		assert_int_equal(memory_storage_digest(site->storage), digest);
	}
	client_set_fate(site->client, FATE_WORKS);
	assert_null(judge_files(&site->options));
	assert_ok(site_open(site));
	expect_store(site->db, 700);
}

static void a_repair_without_the_remote_keeps_evicted_files(void **state)
{
	SITE *site = evicted_site(*state, 600);

	assert_ok(lsm_compact(site->db));
	site_write(site, 200);
	site_close(site);
	assert_string_not_equal(name_ending(site->storage, ".pack.evicted").text, "");
	assert_ok(storage_remove(site->storage, "MANIFEST"));
	assert_ok(storage_remove(site->storage, "MANIFEST.copy"));

	site->options.remote = NULL;
	assert_ok(lsm_repair(NULL, &site->options, NULL, NULL, NULL));
	site->options.remote = &site->remote;
	site->remote.transfer.takeover = true;
	assert_ok(site_open(site));
	expect_store(site->db, 800);
}

static void an_older_copy_of_the_remote_proves_no_loss(void **state)
{
	CLEANUP(server_freep) struct server *older = NULL;
	SITE *site = evicted_site(*state, SITE_KEYS), *astray = NULL;
	struct lsm_verify_result result;

	older = server_copy(*state);
	site_write(site, SITE_KEYS);
	site_close(site);
	astray = site_crashed(site, older, CRASH_KEEP_ALL, 0);
	result = verify(astray);
	assert_int_equal(result.errors, 0);
	assert_true(result.unread_files > 0);
}

static void what_is_really_gone_is_lost(void **state)
{
	CLEANUP(server_freep) struct server *empty = server_new();
	SITE *site = evicted_site(*state, SITE_KEYS), *astray = NULL;
	struct lsm_repair_result repaired;

	site_close(site);
	astray = site_crashed(site, empty, CRASH_KEEP_ALL, 0);
	assert_int_equal(verify(astray).errors, 0);
	assert_int_equal(verify(astray).notes, 1);
	assert_ok(storage_remove(astray->storage, "000001.log.evicted"));
	assert_true(verify(astray).errors > 0);

	for (size_t i = 0; i < 4; i++)
		server_remove(*state, server_name_at(*state, "files/", 0).text);
	assert_true(verify(site).errors > 0);
	assert_ok(lsm_repair(NULL, &site->options, NULL, &repaired, NULL));
	assert_true(repaired.lost > 0);
	assert_int_equal(verify(site).errors, 0);
}

static void a_file_whose_object_has_vanished_is_not_evicted(void **state)
{
	SITE *site = site_started(*state, MIB);

	site_write(site, 20);
	assert_ok(site_wait(site));
	while (server_count(*state, "files/") > 0)
		server_remove(*state, server_name_at(*state, "files/", 0).text);
	site_write(site, 200);
	assert_ok(site_wait(site));
	assert_true(site_status(site).evicted_files > 20);
	expect_store(site->db, 220);
	expect_server(*state, 220);
}

static void a_vanished_evicted_file_stops_pushes_until_a_repair_and_a_takeover(void **state)
{
	SITE *site = evicted_site(*state, SITE_KEYS), *twin = NULL;

	while (server_count(*state, "files/") > 0)
		server_remove(*state, server_name_at(*state, "files/", 0).text);
	site_pass(site, 3600);
	site_write(site, 1);
	assert_int_equal(site_wait(site), -ESTALE);
	expect_text(&site->error, "cannot read");
	site_close(site);

	assert_ok(lsm_repair(NULL, &site->options, NULL, NULL, NULL));
	assert_int_equal(site_open(site), -EPERM);
	site->remote.transfer.takeover = true;
	assert_ok(site_open(site));
	assert_ok(site_wait(site));
	twin = site_pulled(*state, NULL);
	assert_int_equal(twin->steps, site->steps);
}

static void a_damaged_stub_is_made_anew(void **state)
{
	SITE *site = evicted_site(*state, SITE_KEYS);

	site_close(site);
	assert_ok(memory_storage_flip(site->storage, "000001.log.evicted", 40, 1));
	assert_ok(site_open(site));
	site_pass(site, 1);
	expect_store(site->db, SITE_KEYS);
}

static void a_stub_with_a_bad_sector_is_made_anew(void **state)
{
	static const char name[] = "000001.log.evicted";
	SITE *site = evicted_site(*state, SITE_KEYS);

	site_close(site);
	assert_ok(memory_storage_flip(site->storage, name, 40, 1));
	memory_storage_set_fault(site->storage,
				 &(struct memory_fault){ CALL_READ, name, .persistent = true,
							 .outcome.error = -EIO });
	assert_ok(site_open(site));
	assert_ok(site_wait(site));
	memory_storage_set_fault(site->storage, NULL);
	expect_store(site->db, SITE_KEYS);
}

/* Closes the store, and keeps the next open from pushing, which would mend the stub. */
static void damage_stub(struct site *site, const char *suffix)
{
	site_close(site);
	site->remote.push = false;
	site->remote.local_size = 0;
	assert_ok(
		memory_storage_flip(site->storage, name_ending(site->storage, suffix).text, 40, 1));
}

static void expect_repair_without_loss(struct site *site)
{
	struct lsm_repair_result repaired;

	assert_ok(lsm_repair(NULL, &site->options, NULL, &repaired, NULL));
	assert_true(repaired.mended > 0);
	assert_int_equal(repaired.lost + repaired.reverted + repaired.set_aside, 0);
	assert_null(judge_files(&site->options));
	assert_ok(site_open(site));
	expect_store(site->db, site->steps);
}

static void a_repair_makes_a_damaged_stub_anew_or_leaves_it(void **state)
{
	CLEANUP(server_freep) struct server *other = server_new();
	SITE *site = evicted_site(*state, SITE_KEYS), *stranger = site_started(other, 0);
	struct lsm_objects *wrong[] = { NULL, site->client, stranger->client };
	uint64_t digest;

	assert_ok(site_push(stranger, false));
	damage_stub(site, ".log.evicted");
	assert_true(verify(site).errors > 0);
	digest = memory_storage_digest(site->storage);
	client_set_fate(site->client, FATE_FAILS);
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++) {
		site->remote.objects = wrong[i];
		assert_int_equal(lsm_repair(NULL, &site->options, NULL, NULL, &site->error),
				 -EREMOTEIO);
		expect_text(&site->error, "000001.log.evicted is damaged");
		expect_text(&site->error, "repair again");
		assert_int_equal(memory_storage_digest(site->storage), digest);
	}
	site->remote.objects = site->client;
	client_set_fate(site->client, FATE_WORKS);
	expect_repair_without_loss(site);
}

/* The stubs have bad sectors, until they are made anew. */
static void fail_old_stubs(void *context, const struct memory_call *call,
			   struct memory_outcome *outcome)
{
	atomic_bool *replaced = context;

	if (!strstr(call->name, ".evicted"))
		return;
	if (call->kind == CALL_RENAME)
		*replaced = true;
	if (call->kind == CALL_READ && !*replaced)
		outcome->error = -EIO;
}

static void unreadable_stubs_stop_pushes_until_a_repair(void **state)
{
	atomic_bool replaced = false;
	SITE *site = evicted_site(*state, SITE_KEYS);

	site_close(site);
	memory_storage_set_hook(site->storage, fail_old_stubs, &replaced);
	assert_int_equal(site_open(site), -EIO);
	expect_text(&site->error, "repair the store");

	site->remote.push = false;
	site->remote.local_size = 0;
	assert_ok(site_open(site));
	site_write(site, 1);
	assert_int_equal(site_push(site, false), -EIO);
	expect_text(&site->error, "repair the store");
	expect_server(*state, SITE_KEYS);
	site_close(site);

	expect_repair_without_loss(site);
	assert_ok(site_push(site, false));
	expect_server(*state, SITE_KEYS + 1);
}

static void fail_all_stubs(void *context, const struct memory_call *call,
			   struct memory_outcome *outcome)
{
	if (call->kind == CALL_READ && strstr(call->name, ".evicted"))
		outcome->error = -EIO;
}

static void a_repair_stops_if_a_new_stub_cannot_be_read(void **state)
{
	SITE *site = evicted_site(*state, SITE_KEYS);

	site_close(site);
	memory_storage_set_hook(site->storage, fail_all_stubs, NULL);
	assert_int_equal(lsm_repair(NULL, &site->options, NULL, NULL, &site->error), -EIO);
	expect_text(&site->error, "copy the store to a sound disk");

	memory_storage_set_hook(site->storage, NULL, NULL);
	assert_ok(site_open(site));
	expect_store(site->db, site->steps);
}

static void a_repair_finds_an_object_that_no_head_names(void **state)
{
	SITE *old = evicted_site(*state, SITE_KEYS), *new = site_started(*state, 0);
	struct lsm_repair_result repaired;

	damage_stub(old, ".log.evicted");
	assert_ok(site_push(new, true));
	expect_repair_without_loss(old);

	damage_stub(old, ".log.evicted");
	while (server_count(*state, "files/") > 0)
		server_remove(*state, server_name_at(*state, "files/", 0).text);
	assert_ok(lsm_repair(NULL, &old->options, NULL, &repaired, NULL));
	assert_true(repaired.lost > 0);
	assert_int_equal(verify(old).errors, 0);
}

static void a_repair_makes_the_stub_of_a_pack_without_a_manifest(void **state)
{
	SITE *site = evicted_site(*state, 600);

	assert_ok(lsm_compact(site->db));
	site_write(site, 200);
	damage_stub(site, ".pack.evicted");
	assert_ok(storage_remove(site->storage, "MANIFEST"));
	assert_ok(storage_remove(site->storage, "MANIFEST.copy"));
	assert_ok(lsm_repair(NULL, &site->options, NULL, NULL, NULL));
	assert_ok(site_open(site));
	expect_store(site->db, 800);
}

static void a_head_that_was_deleted_is_made_anew_by_a_takeover(void **state)
{
	SITE *site = evicted_site(*state, SITE_KEYS);

	site_close(site);
	server_remove(*state, "head");
	site->remote.transfer.takeover = true;
	site->remote.transfer.grace_s = 0;
	assert_ok(site_open(site));
	site_close(site);
	expect_server(*state, SITE_KEYS);
	assert_null(judge_files(&site->options));
}

static int connect_by_settings(void *context, const char *settings, struct lsm_objects **ret,
			       struct lsm_error *error)
{
	assert_string_equal(settings, "endpoint=here");
	*ret = client_new(context, SITE_URL);
	return 0;
}

static void a_store_finds_its_remote_or_says_that_it_needs_one(void **state)
{
	CLEANUP(server_freep) struct server *other = server_new();
	SITE *site = evicted_site(*state, SITE_KEYS), *moved = NULL;

	site_close(site);
	site->remote.transfer.settings = "endpoint=here";
	assert_ok(site_open(site));
	site_close(site);

	moved = site_crashed(site, other, CRASH_KEEP_ALL, 0);
	if (moved->client->ops->identify) {
		/* Another disk is an outage, since the right one may come back. */
		assert_ok(site_open(moved));
		assert_int_equal(read_all(moved->db), -EREMOTEIO);
		assert_int_equal(server_count(other, ""), 0);
		moved->remote.transfer.takeover = true;
	} else {
		assert_int_equal(site_open(moved), -EREMOTE);
		expect_text(&moved->error, "has no head");
		moved->remote.transfer.settings = "endpoint=there";
		assert_int_equal(site_open(moved), -EREMOTE);
	}

	site->options.remote = NULL;
	assert_int_equal(site_open(site), -EREMOTE);
	expect_text(&site->error, "evicted to " SITE_URL);

	lsm_remote_options_init(&site->remote);
	site->options.remote = &site->remote;
	assert_ok(site_open(site));
	assert_int_equal(read_all(site->db), -EREMOTEIO);
	site_close(site);

	site->remote.connect = connect_by_settings;
	site->remote.connect_context = *state;
	assert_ok(site_open(site));
	expect_store(site->db, SITE_KEYS);

	/* A push elsewhere fetches what it needs, and leaves the store tied as it was. */
	assert_ok(
		lsm_push(site->db, moved->client, &moved->remote.transfer, NULL, NULL, NULL, NULL));
	expect_server(other, SITE_KEYS);
	site_close(site);
	assert_null(judge_files(&site->options));
}

static void a_push_to_a_copy_of_the_remote_leaves_the_store_tied_to_the_original(void **state)
{
	CLEANUP(server_freep) struct server *copy = NULL;
	CLEANUP(client_freep) struct lsm_objects *client = NULL;
	SITE *site = site_new(*state, NULL);
	struct lsm_transfer_options options = site->remote.transfer;

	site->remote.transfer.settings = "endpoint=here";
	site_push_continuously(site, MIB);
	assert_ok(site_open(site));
	site_write(site, SITE_KEYS);
	copy = server_copy(*state);
	client = client_new(copy, SITE_URL);

	/* The copy gets these files under other names than the stubs bear. */
	site_write(site, 200);
	site_close(site);
	lsm_remote_options_init(&site->remote);
	site->remote.connect = connect_by_settings;
	site->remote.connect_context = *state;
	assert_ok(site_open(site));
	options.settings = "endpoint=there";
	assert_ok(lsm_push(site->db, client, &options, NULL, NULL, NULL, NULL));
	expect_server(copy, site->steps);
	site_close(site);
	assert_null(judge_files(&site->options));
}

static void the_sound_part_of_a_truncated_object_is_read(void **state)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	SITE *site = site_new(*state, NULL), *twin = NULL;
	struct lsm_value value;
	struct server_name name;

	site->options.segment_size = site->options.memtable_size = 4 * MIB;
	assert_ok(site_open(site));
	for (unsigned i = 0; i < 100; i++)
		assert_ok(put_bulk(site, i));
	assert_ok(site_push(site, false));
	twin = site_pulled(*state, &(struct lsm_pull_options){ .evicted = true });

	for (size_t i = 0; bytes.size < MIB; i++) {
		name = server_name_at(*state, "files/", i);
		assert_true(server_get(*state, name.text, &bytes));
	}
	/* In the middle of the value numbered 50, whatever the overhead of each. */
	server_put(*state, name.text, slice_of(bytes.data, bytes.size * 101 / 200));
	for (unsigned i = 0; i < 50; i++)
		expect_bulk(twin, i);
	assert_int_equal(lsm_get(twin->db, NULL, 0, "bulk\0\0\0\62", 8, &value), -EUCLEAN);
}

static int fork_into(struct site *site, struct site *fork)
{
	return lsm_checkpoint(site->db, NULL,
			      &(struct lsm_checkpoint_options){ .storage = fork->storage },
			      &site->error);
}

static void a_fork_is_whole_and_a_rollback_needs_no_remote(void **state)
{
	SITE *site = evicted_site(*state, 300), *fork = site_new(*state, NULL);

	site_snapshot(site);
	site_write(site, 300);
	client_set_fate(site->client, FATE_FAILS);
	assert_int_equal(fork_into(site, fork), -EREMOTEIO);
	client_set_fate(site->client, FATE_WORKS);
	assert_ok(fork_into(site, fork));
	assert_ok(site_open(fork));
	expect_store(fork->db, 600);
	assert_string_equal(name_ending(fork->storage, "REMOTE").text, "");

	site_close(site);
	site->options.remote = NULL;
	assert_ok(lsm_rollback(NULL, &site->options,
			       &(struct lsm_rollback_options){ .snapshot = "at-300" }, NULL));
	site->options.remote = &site->remote;
	assert_int_equal(site_open(site), -EPERM);
	site->remote.transfer.takeover = true;
	assert_ok(site_open(site));
	assert_ok(site_wait(site));
	expect_store(site->db, 300);
	expect_server(*state, 300);
}

static void reclamation_downloads_only_what_pays(void **state)
{
	SITE *site = site_started(*state, 16 * MIB);
	uint8_t key[8] = "bulk";
	uint64_t before;

	site_close(site);
	site->options.segment_size = 256 * KIB;
	assert_ok(site_open(site));
	for (unsigned i = 0; i < 700; i++)
		assert_ok(put_bulk(site, i));
	assert_true(site_status(site).evicted_bytes > 7 * MIB);

	/* Seven values fit in a segment. The first 200 are all evicted. */
	for (unsigned round = 0; round < 2; round++) {
		uint64_t evicted = site_status(site).evicted_bytes;

		for (unsigned i = 0; i < 200; i++) {
			store_be32(key + 4, i);
			if (round == 0 ? i % 7 < 2 : i % 7 < 6)
				assert_ok(lsm_delete(site->db, 0, key, sizeof(key), NULL));
		}
		before = client_traffic(site->client).received_bytes;
		assert_ok(lsm_compact(site->db));
		before = client_traffic(site->client).received_bytes - before;
		assert_true(round == 0 ? before == 0 : before > 0 && before < 5 * MIB);
		assert_true(round == 0 || site_status(site).evicted_bytes < evicted - 5 * MIB);
	}
	expect_bulk(site, 6);
}

static void the_sweep_spares_what_the_writer_still_reads(void **state)
{
	SITE *site = site_new(*state, NULL);
	struct lsm_iter *iter = NULL;
	int r;

	site->remote.transfer.grace_s = 0;
	site_push_continuously(site, MIB);
	assert_ok(site_open(site));
	site_write(site, SITE_KEYS);
	assert_ok(lsm_iter_new(site->db, 0, &(struct lsm_iter_options){ 0 }, &iter));
	site_write(site, 1000);
	assert_ok(lsm_compact(site->db));
	assert_ok(site_wait(site));
	assert_true(site_status(site).deleted_objects > 0);

	for (r = lsm_iter_first(iter); r > 0; r = lsm_iter_next(iter))
		assert_ok(lsm_iter_load(iter));
	assert_ok(r);
	lsm_iter_free(iter);
}

static void after_a_takeover_evicted_files_last_for_the_grace_period(void **state)
{
	SITE *old = evicted_site(*state, SITE_KEYS), *new = site_started(*state, 0);
	uint64_t evicted = site_status(old).evicted_files;

	assert_int_equal(site_push(new, false), -EPERM);
	expect_text(&new->error, "a takeover destroys them");
	assert_ok(site_push(new, true));
	site_write(old, 200);
	assert_true(site_status(old).fenced);
	expect_text(&old->warning, "fork this store now");
	assert_int_equal(site_status(old).evicted_files, evicted);
	expect_store(old->db, old->steps);

	/* Taking it back sends them again under new names, which the stubs then bear. */
	old->remote.transfer.grace_s = 0;
	assert_ok(site_push(old, true));
	assert_int_equal(server_count(*state, "files/"), old->result.files);
	expect_store(old->db, old->steps);
	site_close(old);
	assert_null(judge_files(&old->options));
}

static int count_facts(void *context, const struct lsm_fact *fact)
{
	assert_string_not_equal(fact->kind, "damage");
	*(unsigned *)context +=
		strcmp(fact->kind, "evicted") == 0 || lsm_fact_field(fact, "evicted").number;
	return 0;
}

static void inspection_says_evicted(void **state)
{
	SITE *site = evicted_site(*state, SITE_KEYS);
	unsigned count = 0;
	struct lsm_inspector inspector = { count_facts, &count, .load = true };

	site_close(site);
	assert_ok(inspect_file(site->storage, "000001.log.evicted", &inspector));
	assert_int_equal(count, 1);

	lsm_remote_options_init(&site->remote);
	site->options.create = false;
	site->options.read_only = true;
	assert_ok(site_open(site));
	assert_ok(lsm_inspect_key(site->db, 0, "\0\0\0\0", 4, &inspector));
	assert_int_equal(count, 2);
	assert_ok(lsm_inspect_store(site->db, &inspector));
	assert_int_equal(count, 2 + site_status(site).evicted_files);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		server_test(a_store_of_ten_times_its_local_size_stays_within_it),
		server_test(reads_in_order_fetch_ahead_and_others_do_not),
		server_test(a_host_smaller_than_the_local_size_is_enough),
		server_test(a_capacity_counts_evicted_files),
		server_test(a_server_that_is_down_is_never_taken_for_damage),
		server_test(a_repair_without_the_remote_keeps_evicted_files),
		server_test(an_older_copy_of_the_remote_proves_no_loss),
		server_test(what_is_really_gone_is_lost),
		server_test(a_file_whose_object_has_vanished_is_not_evicted),
		server_test(a_vanished_evicted_file_stops_pushes_until_a_repair_and_a_takeover),
		server_test(a_damaged_stub_is_made_anew),
		server_test(a_stub_with_a_bad_sector_is_made_anew),
		server_test(a_repair_makes_a_damaged_stub_anew_or_leaves_it),
		server_test(unreadable_stubs_stop_pushes_until_a_repair),
		server_test(a_repair_stops_if_a_new_stub_cannot_be_read),
		server_test(a_repair_finds_an_object_that_no_head_names),
		server_test(a_repair_makes_the_stub_of_a_pack_without_a_manifest),
		server_test(a_head_that_was_deleted_is_made_anew_by_a_takeover),
		server_test(a_store_finds_its_remote_or_says_that_it_needs_one),
		server_test(a_push_to_a_copy_of_the_remote_leaves_the_store_tied_to_the_original),
		server_test(the_sound_part_of_a_truncated_object_is_read),
		server_test(a_fork_is_whole_and_a_rollback_needs_no_remote),
		server_test(reclamation_downloads_only_what_pays),
		server_test(the_sweep_spares_what_the_writer_still_reads),
		server_test(after_a_takeover_evicted_files_last_for_the_grace_period),
		server_test(inspection_says_evicted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
