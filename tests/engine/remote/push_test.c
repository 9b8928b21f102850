/* Pushing once, pulling, and reading a remote in place. */
#include "env/env.h"
#include "remote/head.h"
#include "site.h"
#include "support/tmpdir.h"

#include <stdio.h>

static uint64_t requests(struct site *site)
{
	return client_traffic(site->client).requests;
}

static void pull_restores_the_store_and_its_snapshots(void **state)
{
	SITE *site = site_started(*state, 0), *twin = NULL;
	struct lsm_snapshot_info *list = NULL;
	size_t count = 0;

	site_write(site, 300);
	site_snapshot(site);
	site_write(site, 600);
	assert_ok(lsm_compact(site->db));
	assert_string_not_equal(name_ending(site->storage, ".pack").text, "");
	assert_ok(site_push(site, false));
	assert_true(site->result.committed);
	assert_int_equal(site->result.moved_files, server_count(*state, "files/"));
	expect_server(*state, 900);

	twin = site_pulled(*state, NULL);
	assert_int_equal(twin->result.moved_bytes, site->result.bytes);
	assert_ok(lsm_snapshot_list(twin->db, &list, &count));
	assert_int_equal(count, 1);
	free(list);
}

static void an_empty_store_goes_there_and_back(void **state)
{
	SITE *site = site_started(*state, 0), *twin = NULL;

	assert_ok(site_push(site, false));
	twin = site_pulled(*state, NULL);
	site_write(twin, 5);
	assert_ok(site_push(twin, false));
	expect_server(*state, 5);
}

static void a_push_sends_only_what_changed(void **state)
{
	SITE *site = site_started(*state, 0);
	uint64_t before, digest;

	site_write(site, SITE_KEYS);
	assert_ok(site_push(site, false));
	assert_true(site->result.moved_bytes > MIB);

	before = client_traffic(site->client).sent_bytes;
	site_write(site, 1);
	assert_ok(site_push(site, false));
	assert_true(client_traffic(site->client).sent_bytes - before < 32 * KIB);

	site_close(site);
	assert_ok(site_open(site));
	before = requests(site);
	digest = memory_storage_digest(site->storage);
	assert_ok(site_push(site, false));
	assert_false(site->result.committed);
	assert_int_equal(requests(site) - before, 2); /* the head, and a listing */
	assert_int_equal(memory_storage_digest(site->storage), digest);
	expect_server(*state, SITE_KEYS + 1);
}

static void a_push_without_changes_sends_what_the_remote_has_lost(void **state)
{
	SITE *site = site_started(*state, 0);

	site_write(site, 50);
	assert_ok(site_push(site, false));
	server_remove(*state, server_name_at(*state, "files/", 0).text);
	assert_ok(site_push(site, false));
	assert_int_equal(site->result.moved_files, 1);
	expect_server(*state, 50);
}

static void refuse_tables(struct site *site)
{
	memory_storage_set_fault(site->storage,
				 &(struct memory_fault){ CALL_CREATE, ".sst", .persistent = true,
							 .outcome.error = -ENOSPC });
}

static struct lsm_verify_result verify_in_place(struct site *reader)
{
	struct lsm_options options = reader->options;
	struct lsm_verify_result result;

	assert_ok(site_open_bucket(reader, &options.storage, NULL));
	assert_ok(lsm_verify(SITE_URL, &options, NULL, &result, NULL));
	lsm_bucket_free(options.storage);
	return result;
}

static void the_log_is_sent_when_it_cannot_be_flushed(void **state)
{
	SITE *site = site_started(*state, 0), *twin = NULL;

	refuse_tables(site);
	site_write(site, 20);
	assert_ok(site_push(site, false));
	assert_string_equal(name_ending(site->storage, ".sst").text, "");
	expect_server(*state, 20);

	twin = site_pulled(*state, NULL);
	site_write(twin, 5);
	assert_ok(site_push(twin, false));
	expect_server(*state, 25);
}

/* No mark of the store's own follows its last record, so this could pass for a torn tail. */
static void damage_in_a_pushed_log_is_not_cut_off(void **state)
{
	SITE *site = site_started(*state, 0);

	refuse_tables(site);
	site_write(site, 1);
	assert_ok(site_push(site, false));
	assert_int_equal(verify_in_place(site).errors, 0);
	server_flip(*state, server_name_at(*state, "files/", 0).text, 90);
	assert_false(verify_in_place(site).opens);
}

static void a_torn_tail_is_no_obstacle(void **state)
{
	for (uint64_t seed = 0; seed < 8; seed++) {
		CLEANUP(server_freep) struct server *server = server_new();
		SITE *site = site_started(server, 0), *next = NULL;

		site_write(site, 10);
		assert_ok(lsm_sync(site->db));
		site_write(site, 4);
		next = site_crashed(site, server, CRASH_RANDOM, seed);
		assert_ok(site_open(next));
		assert_ok(site_push(next, false));
		expect_server(server, next->steps);
	}
}

static enum fate fail_from(void *context, const struct request *request)
{
	unsigned *left = context;

	if (strncmp(request->name, "files/", 6) != 0 || request->kind == REQUEST_LIST)
		return FATE_WORKS;
	return *left == 0 ? FATE_FAILS : (--*left, FATE_WORKS);
}

static void an_interrupted_push_resumes(void **state)
{
	SITE *site = site_started(*state, 0);
	unsigned left = 10;

	site_write(site, SITE_KEYS);
	client_set_hook(site->client, fail_from, &left);
	assert_int_equal(site_push(site, false), -EHOSTUNREACH);
	expect_server(*state, 0);

	site_close(site);
	assert_ok(site_open(site));
	client_set_hook(site->client, NULL, NULL);
	assert_ok(site_push(site, false));
	assert_int_equal(site->result.moved_files, site->result.files - 10);
	expect_server(*state, SITE_KEYS);
}

static void an_interrupted_pull_is_no_store_and_resumes(void **state)
{
	SITE *site = site_started(*state, 0), *twin = site_new(*state, NULL);
	unsigned left = 10;

	site_write(site, SITE_KEYS);
	assert_ok(site_push(site, false));
	client_set_hook(twin->client, fail_from, &left);
	assert_int_equal(lsm_pull(twin->client, NULL, &twin->options, NULL, NULL, NULL),
			 -EHOSTUNREACH);
	assert_int_equal(site_open(twin), -ENOTEMPTY);

	assert_ok(
		memory_storage_flip(twin->storage, name_ending(twin->storage, ".log").text, 99, 1));
	client_set_hook(twin->client, NULL, NULL);
	assert_ok(lsm_pull(twin->client, NULL, &twin->options, NULL, &twin->result, NULL));
	assert_int_equal(twin->result.moved_files, twin->result.files - 9);
	assert_ok(site_open(twin));
	expect_store(twin->db, SITE_KEYS);
}

struct pull_crashes {
	struct site *site;
	const struct lsm_pull_options *options;
	unsigned refused, whole;
};

static void crash_pull(void *context, const struct memory_call *call,
		       struct memory_outcome *outcome)
{
	struct pull_crashes *c = context;
	SITE *next = site_crashed(c->site, c->site->server, CRASH_RANDOM, call->index);
	int r;

	next->options.create = false;
	r = site_open(next);
	c->whole += r == 0;
	c->refused += r != 0;
	if (r != 0) {
		assert_true(r == -ENOTEMPTY || r == -ENOENT);
		assert_ok(lsm_pull(next->client, NULL, &next->options, c->options, NULL, NULL));
		assert_ok(site_open(next));
	}
	expect_store(next->db, 20);
}

static void crash_pull_of_snapshot(struct server *server, bool with_log)
{
	SITE *site = site_started(server, 0), *twin = site_new(server, NULL);
	struct lsm_pull_options options = { .snapshot = "at-20" };
	struct pull_crashes crashes = { twin, &options, 0, 0 };

	site_write(site, 20);
	site_snapshot(site);
	site_write(site, 10);
	site_snapshot(site);
	if (with_log) {
		refuse_tables(site);
		twin->options.parity = 10;
	}
	assert_ok(site_push(site, false));

	memory_storage_set_hook(twin->storage, crash_pull, &crashes);
	assert_ok(lsm_pull(twin->client, NULL, &twin->options, &options, NULL, NULL));
	crash_pull(&crashes, &(struct memory_call){ 0 }, NULL);
	memory_storage_set_hook(twin->storage, NULL, NULL);
	assert_true(crashes.refused > 50 && crashes.whole > 0);

	assert_ok(site_open(twin));
	assert_int_equal(site_push(twin, false), -EPERM);
}

static void a_pull_of_a_snapshot_survives_a_crash_at_every_call(void **state)
{
	crash_pull_of_snapshot(*state, false);
}

/* The replay leaves a witness in the directory, and parity is made under a temporary name. */
static void a_pull_that_replays_a_log_survives_a_crash_at_every_call(void **state)
{
	crash_pull_of_snapshot(*state, true);
}

static void a_pull_refuses_what_it_must(void **state)
{
	SITE *site = site_started(*state, 0), *twin = site_new(*state, NULL);
	struct server_name name;
	uint64_t digest;

	assert_int_equal(lsm_pull(twin->client, NULL, &twin->options, NULL, NULL, NULL), -ENOENT);
	site_write(site, 30);
	assert_ok(site_push(site, false));
	assert_int_equal(lsm_pull(twin->client, NULL, &twin->options,
				  &(struct lsm_pull_options){ .snapshot = "none" }, NULL, NULL),
			 -ENOENT);
	assert_string_equal(name_ending(twin->storage, "").text, "");

	site_close(site);
	digest = memory_storage_digest(site->storage);
	assert_int_equal(lsm_pull(site->client, NULL, &site->options, NULL, NULL, NULL),
			 -ENOTEMPTY);
	assert_int_equal(memory_storage_digest(site->storage), digest);

	name = server_name_at(*state, "files/", 1);
	server_flip(*state, name.text, 100);
	assert_int_equal(lsm_pull(twin->client, NULL, &twin->options, NULL, NULL, &twin->error),
			 -EUCLEAN);
	expect_text(&twin->error, name.text);
	server_remove(*state, name.text);
	assert_int_equal(lsm_pull(twin->client, NULL, &twin->options, NULL, NULL, NULL), -ESTALE);
	assert_int_equal(site_open(twin), -ENOTEMPTY);

	/* The next commit notices, and sends it again. */
	assert_ok(site_open(site));
	site_write(site, 1);
	assert_ok(site_push(site, false));
	expect_server(*state, 31);
}

static void damaged_files_are_not_pushed(void **state)
{
	static const char *const suffixes[] = { ".sst", ".log", ".pack" };

	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		CLEANUP(server_freep) struct server *server = server_new();
		SITE *site = site_started(server, 0);
		struct server_name name;

		assert_ok(site_push(site, false));
		site_write(site, i == 2 ? 700 : 100);
		assert_ok(lsm_compact(site->db));
		name = name_ending(site->storage, suffixes[i]);
		memory_remove_parity(site->storage, name.text);
		assert_ok(memory_storage_flip(site->storage, name.text, 500, 1));
		assert_int_equal(site_push(site, false), -EUCLEAN);
		expect_text(&site->error, name.text);
		expect_server(server, 0);

		site_close(site);
		assert_ok(lsm_repair(NULL, &site->options, NULL, NULL, NULL));
		assert_ok(lsm_open(NULL, &site->options, &site->db, NULL));
		assert_ok(site_push(site, false));
		assert_int_equal(verify_in_place(site).errors, 0);
	}
}

static void files_that_parity_can_heal_are_pushed_sound(void **state)
{
	static const char *const suffixes[] = { ".sst", ".log", ".pack" };

	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		CLEANUP(server_freep) struct server *server = server_new();
		SITE *site = site_started(server, 0);

		site_close(site);
		site->options.parity = 5;
		assert_ok(site_open(site));
		site_write(site, i == 2 ? 700 : 100);
		assert_ok(lsm_compact(site->db) ?: lsm_settle(site->db));
		assert_ok(memory_storage_flip(
			site->storage, name_ending(site->storage, suffixes[i]).text, 500, 1));
		assert_ok(site_push(site, false));
		assert_int_equal(verify_in_place(site).errors, 0);
	}
}

static void damage_that_nothing_needs_is_no_obstacle(void **state)
{
	SITE *site = site_started(*state, 0);
	uint8_t key[4] = { 0 };

	site_write(site, 30);
	assert_ok(lsm_delete(site->db, 0, key, sizeof(key), NULL));
	assert_ok(memory_storage_flip(site->storage, "000001.log", 500, 1));
	assert_ok(site_push(site, false));
	assert_int_equal(verify_in_place(site).errors, 0);
}

static int keep_text(void *context, const struct lsm_problem *problem)
{
	return error_set(context, 0, "%s", problem->text);
}

static void a_full_check_fails_where_a_pull_would(void **state)
{
	SITE *site = site_started(*state, 0), *twin = site_new(*state, NULL);
	CLEANUP(buffer_release) struct buffer sound = { 0 };
	struct lsm_verify_options how = { .on_problem = keep_text, .context = &site->error };
	struct lsm_options options = site->options;
	struct lsm_verify_result result;
	CLEANUP(head_release) struct head head = { 0 };
	struct object_name name;

	site_write(site, 30);
	assert_ok(lsm_delete(site->db, 0, "\0\0\0\0", 4, NULL));
	assert_ok(site_push(site, false));
	assert_int_equal(verify_in_place(twin).errors, 0);
	assert_true(client_traffic(twin->client).received_bytes < server_bytes(*state) * 5 / 4);

	assert_ok(head_fetch(site->client, site->options.key, &head, NULL, NULL));
	name = object_name_of(&head_find(&head, FILE_SEGMENT, 1)->object);
	assert_true(server_get(*state, name.text, &sound));
	buffer_append(&sound, slice_of_string("x"));
	for (int too_long = 0; too_long < 2; too_long++) {
		if (too_long)
			server_put(*state, name.text, buffer_slice(&sound));
		else
			server_flip(*state, name.text, 500); /* in the deleted value */
		assert_int_equal(lsm_pull(twin->client, NULL, &twin->options, NULL, NULL, NULL),
				 -EUCLEAN);

		for (int quick = 0; quick < 2; quick++) {
			how.quick = quick;
			assert_ok(site_open_bucket(twin, &options.storage, NULL));
			assert_ok(lsm_verify(SITE_URL, &options, &how, &result, NULL));
			lsm_bucket_free(options.storage);
			assert_int_equal(result.errors, !quick);
			assert_int_equal(result.unrepairable, !quick);
		}
		expect_text(&site->error, name.text);
	}
}

static int stop_at_half(void *context, uint64_t done, uint64_t total)
{
	uint64_t *last = context;

	assert_true(done >= *last && done <= total);
	*last = done;
	return done > total / 2 ? -EINTR : 0;
}

static void transfers_run_in_parallel_on_a_directory(void **state)
{
	CLEANUP(tmpdir_remove) struct tmpdir dir = tmpdir_make();
	struct tmpdir path = tmpdir_join(&dir, "store");
	SITE *site = site_new(*state, NULL), *twin = site_new(*state, NULL);
	uint64_t last = 0;
	struct lsm_pull_options options = { "saved", .progress = stop_at_half,
					    .progress_context = &last };
	struct lsm_remote_info info;

	site->options.manual = twin->options.manual = false;
	assert_ok(site_open(site));
	site_write(site, SITE_KEYS);
	assert_int_equal(lsm_push(site->db, site->client, NULL, stop_at_half, &last, NULL, NULL),
			 -EINTR);
	expect_server(*state, 0);
	assert_ok(site_push(site, false));

	last = 0;
	twin->options.storage = NULL;
	assert_int_equal(lsm_pull(twin->client, path.path, &twin->options, &options, NULL, NULL),
			 -EINTR);
	assert_int_equal(lsm_remote_info(path.path, &info, NULL), 0);
	options.progress = NULL;
	assert_ok(lsm_pull(twin->client, path.path, &twin->options, &options, NULL, NULL));
	assert_int_equal(lsm_remote_info(path.path, &info, NULL), 1);
	assert_string_equal(info.settings, "saved");
	assert_ok(lsm_open(path.path, &twin->options, &twin->db, NULL));
	expect_store(twin->db, SITE_KEYS);
	site_close(twin);
}

/* ---- In place ---- */

static void open_in_place(struct site *reader, const struct lsm_bucket_options *given)
{
	struct lsm_bucket_options options = given ? *given : (struct lsm_bucket_options){ 0 };

	options.key = reader->options.key;
	assert_ok(lsm_bucket_open(reader->client, &options, &reader->options.storage, NULL, NULL));
	reader->options.create = false;
	reader->options.read_only = true;
	assert_ok(site_open(reader));
}

static void close_in_place(struct site *reader)
{
	site_close(reader);
	lsm_bucket_free(reader->options.storage);
}

static void a_remote_is_read_without_downloading_it(void **state)
{
	CLEANUP(tmpdir_remove) struct tmpdir dir = tmpdir_make();
	CLEANUP(storage_freep) struct lsm_storage *cache = NULL;
	SITE *site = site_started(*state, 0);
	uint64_t digest;

	site_write(site, 400);
	site_snapshot(site);
	assert_ok(site_push(site, false));
	digest = server_digest(*state);

	for (int on_disk = 0; on_disk < 2; on_disk++) {
		SITE *reader = site_new(*state, NULL);

		open_in_place(reader, &(struct lsm_bucket_options){ on_disk ? dir.path : NULL,
								    .cache_size = 256 * KIB });
		assert_true(client_traffic(reader->client).received_bytes <
			    server_bytes(*state) / 20);
		client_set_fate(reader->client, FATE_FAILS);
		assert_int_equal(read_all(reader->db), -EREMOTEIO);
		client_set_fate(reader->client, FATE_WORKS);
		expect_store(reader->db, 400);
		close_in_place(reader);
	}
	assert_int_equal(server_digest(*state), digest);
	assert_ok(posix_storage_new(dir.path, false, false, &cache));
	assert_string_equal(name_ending(cache, "").text, "");
}

static void a_reader_that_outlives_the_grace_period_gets_an_error(void **state)
{
	SITE *site = site_started(*state, 0), *reader = site_new(*state, NULL);

	site_write(site, SITE_KEYS);
	assert_ok(site_push(site, false));
	open_in_place(reader, &(struct lsm_bucket_options){ .cache_size = 64 * KIB });

	site_write(site, 1000);
	assert_ok(lsm_compact(site->db));
	assert_ok(site_push(site, false));
	site->now_ns += (DAY_S - 1) * NS_PER_S;
	assert_ok(site_push(site, false));
	assert_int_equal(site->result.deleted_objects, 0);
	expect_store(reader->db, SITE_KEYS);

	site->now_ns += NS_PER_S;
	assert_ok(site_push(site, false));
	assert_int_equal(server_count(*state, "files/"), site->result.files);
	assert_int_equal(read_all(reader->db), -ESTALE);
	close_in_place(reader);

	assert_ok(site_push(site, false));
	assert_int_equal(site->result.deleted_objects, 0);
	expect_server(*state, site->steps);
}

static void orphans_are_swept_and_strangers_are_not(void **state)
{
	SITE *site = site_started(*state, 0);
	unsigned left = 10;

	server_put(*state, "files/notes.txt", slice_of_string("not a store's"));
	site_write(site, SITE_KEYS);
	client_set_hook(site->client, fail_from, &left);
	assert_int_equal(site_push(site, false), -EHOSTUNREACH);
	client_set_hook(site->client, NULL, NULL);

	site_write(site, 1000);
	assert_ok(lsm_compact(site->db));
	assert_ok(site_push(site, false));
	assert_true(server_count(*state, "files/0") > site->result.files);
	site->now_ns += DAY_S * NS_PER_S;
	assert_ok(site_push(site, false));
	assert_int_equal(server_count(*state, "files/0"), site->result.files);
	assert_int_equal(server_count(*state, "files/notes"), 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		server_test(pull_restores_the_store_and_its_snapshots),
		server_test(an_empty_store_goes_there_and_back),
		server_test(a_push_sends_only_what_changed),
		server_test(a_push_without_changes_sends_what_the_remote_has_lost),
		server_test(the_log_is_sent_when_it_cannot_be_flushed),
		server_test(damage_in_a_pushed_log_is_not_cut_off),
		cmocka_unit_test(a_torn_tail_is_no_obstacle),
		server_test(an_interrupted_push_resumes),
		server_test(an_interrupted_pull_is_no_store_and_resumes),
		server_test(a_pull_of_a_snapshot_survives_a_crash_at_every_call),
		server_test(a_pull_that_replays_a_log_survives_a_crash_at_every_call),
		server_test(a_pull_refuses_what_it_must),
		cmocka_unit_test(damaged_files_are_not_pushed),
		cmocka_unit_test(files_that_parity_can_heal_are_pushed_sound),
		server_test(damage_that_nothing_needs_is_no_obstacle),
		server_test(a_full_check_fails_where_a_pull_would),
		server_test(transfers_run_in_parallel_on_a_directory),
		server_test(a_remote_is_read_without_downloading_it),
		server_test(a_reader_that_outlives_the_grace_period_gets_an_error),
		server_test(orphans_are_swept_and_strangers_are_not),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
