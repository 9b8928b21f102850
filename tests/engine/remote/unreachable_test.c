/* Damage that only a backup can heal, while that is out of reach. */
#include "db/db.h"
#include "env/whole_file.h"
#include "harm.h"

#include <pthread.h>

/* Its largest table is gone or damaged, and its server is down. It is closed. */
static struct site *stranded_site(struct server *server, bool is_gone)
{
	struct site *site = pushed_site(server);
	struct server_name table = largest_file(site->storage, ".sst");

	if (is_gone)
		assert_ok(storage_remove(site->storage, table.text));
	else
		flip_throughout(site->storage, table.text);
	client_set_fate(site->client, FATE_FAILS);
	return site;
}

static void open_stranded(struct site *site)
{
	assert_ok(lsm_open(NULL, &site->options, &site->db, &site->error));
}

static bool has_loss(struct site *site)
{
	CLEANUP(version_unrefp)
	struct version *version = version_set_current(db_versions(site->db));

	return version->losses.count > 0;
}

/* Writes until a compaction can wait no longer. No write may fail. */
static void write_until_loss(struct site *site)
{
	for (unsigned flushes = 0; flushes < 30; flushes++) {
		site_write(site, 10);
		assert_ok(lsm_flush(site->db));
		site->now_ns += 20 * NS_PER_S;
		for (unsigned i = 0; i < 20 && lsm_step(site->db) > 0;)
			i++;
	}
	assert_true(has_loss(site));
}

static void a_file_is_healed_once_the_backup_is_back(void **state)
{
	SITE *site = stranded_site(*state, false);

	open_stranded(site);
	assert_int_equal(read_all(site->db), -EUCLEAN);
	site_pass(site, 60);
	client_set_fate(site->client, FATE_WORKS);
	site_pass(site, 60);
	site_close(site);
	expect_sound_alone(site, HARM_STEPS);
}

static void a_compaction_waits_for_the_backup(void **state)
{
	SITE *site = stranded_site(*state, false);

	open_stranded(site);
	site_write(site, 50);
	assert_int_equal(lsm_compact(site->db), -EREMOTEIO);
	assert_false(has_loss(site));

	client_set_fate(site->client, FATE_WORKS);
	assert_ok(lsm_compact(site->db));
	assert_ok(site_push(site, false));
	site_close(site);
	expect_sound_alone(site, HARM_STEPS + 50);
}

static void a_loss_is_undone_and_pushing_goes_on(void **state)
{
	for (unsigned round = 0; round < 4; round++) {
		CLEANUP(server_freep) struct server *server = server_new();
		SITE *site = stranded_site(server, round % 2);

		site_push_continuously(site, UINT64_MAX);
		open_stranded(site);
		write_until_loss(site);
		if (round >= 2) {
			site_close(site);
			open_stranded(site);
		}

		client_set_fate(site->client, FATE_WORKS);
		site_pass(site, 60);
		site_pass(site, 60);
		expect_store(site->db, site->steps);
		assert_true(site_status(site).current);
		expect_server(server, site->steps);
	}
}

/* As a mount does, and not only while the store is open. */
static void a_store_with_such_a_loss_opens_to_push(void **state)
{
	SITE *site = stranded_site(*state, false);

	site_push_continuously(site, UINT64_MAX);
	open_stranded(site);
	write_until_loss(site);
	site_close(site);

	client_set_fate(site->client, FATE_WORKS);
	open_stranded(site);
	assert_ok(site_wait(site));
	expect_server(*state, site->steps);
}

static void a_loss_that_is_left_still_protects_the_backup(void **state)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	SITE *site = pushed_site(*state);
	struct server_name table = largest_file(site->storage, ".sst"),
			   object = object_of(site, table.text);

	flip_throughout(site->storage, table.text);
	client_set_fate(site->client, FATE_FAILS);
	open_stranded(site);
	write_until_loss(site);
	client_set_fate(site->client, FATE_WORKS);
	assert_true(server_get(*state, object.text, &bytes));
	server_remove(*state, object.text);
	assert_int_equal(site_push(site, false), -EPERM);

	server_put(*state, object.text, buffer_slice(&bytes));
	assert_int_equal(site_scrub(site, true).by_source[LSM_SOURCE_BACKUP], 1);
	expect_store(site->db, site->steps);
	assert_ok(site_push(site, false));
}

static void undoing_a_loss_does_not_excuse_a_rollback(void **state)
{
	SITE *site = pushed_site(*state);

	assert_ok(site_open(site));
	site_snapshot(site);
	site_write(site, 5);
	assert_ok(site_push(site, false));
	site_close(site);
	assert_ok(lsm_rollback(NULL, &site->options,
			       &(struct lsm_rollback_options){ .snapshot = "at-500" },
			       &site->error));
	site->steps = HARM_STEPS;
	assert_ok(storage_remove(site->storage, name_ending(site->storage, ".sst").text));
	client_set_fate(site->client, FATE_FAILS);
	open_stranded(site);
	write_until_loss(site);

	client_set_fate(site->client, FATE_WORKS);
	site_pass(site, 60);
	expect_store(site->db, site->steps);
	assert_int_equal(site_push(site, false), -EPERM);
}

static void *keep_writing(void *site)
{
	for (unsigned i = 0; i < 400; i++)
		if (site_step(site) < 0)
			return site;
	return NULL;
}

static void a_loss_is_undone_beside_a_writer(void **state)
{
	SITE *site = stranded_site(*state, false);
	pthread_t writer;
	void *failed;

	open_stranded(site);
	write_until_loss(site);
	site_close(site);
	site->options.manual = false;
	open_stranded(site);

	assert_ok(pthread_create(&writer, NULL, keep_writing, site));
	client_set_fate(site->client, FATE_WORKS);
	while (read_all(site->db) < 0)
		site_scrub(site, true);
	assert_ok(pthread_join(writer, &failed));
	assert_null(failed);
	site_scrub(site, true);
	expect_store(site->db, site->steps);
}

static void a_repair_gives_up_nothing_that_the_backup_may_have(void **state)
{
	for (unsigned round = 0; round < 4; round++) {
		CLEANUP(server_freep) struct server *server = server_new();
		SITE *site = round < 3 ? stranded_site(server, round == 1) : pushed_site(server);
		uint64_t digest;

		if (round == 2) {
			open_stranded(site);
			write_until_loss(site);
			site_close(site);
		} else if (round == 3) {
			flip_throughout(site->storage, largest_file(site->storage, ".pack").text);
			client_set_fate(site->client, FATE_FAILS);
		}
		digest = memory_storage_digest(site->storage);
		site_repair(site, -EREMOTEIO);
		expect_text(&site->error, "--no-backup");
		assert_int_equal(memory_storage_digest(site->storage), digest);

		SITE *impatient = site_copy(site, server);

		impatient->remote.no_healing = true;
		assert_int_equal(site_repair(impatient, 0).by_source[LSM_SOURCE_BACKUP], 0);
		assert_int_equal(client_traffic(impatient->client).requests, 0);

		client_set_fate(site->client, FATE_WORKS);
		assert_int_equal(site_repair(site, 0).by_source[LSM_SOURCE_BACKUP], 1);
		expect_sound_alone(site, site->steps);
	}
}

static void a_repair_that_loses_nothing_needs_no_backup(void **state)
{
	SITE *site = pushed_site(*state);

	client_set_fate(site->client, FATE_FAILS);
	assert_ok(storage_remove(site->storage, "MANIFEST.copy"));
	site_repair(site, 0);
	expect_sound_alone(site, HARM_STEPS);
}

static bool refuse_to_wait(void)
{
	return false;
}

static void a_reader_that_may_not_wait_makes_no_request(void **state)
{
	SITE *site = stranded_site(*state, false);
	uint64_t requests = client_traffic(site->client).requests;

	client_set_fate(site->client, FATE_HANGS);
	site->remote.may_wait = refuse_to_wait;
	open_stranded(site);
	assert_int_equal(read_all(site->db), -EREMOTEIO);
	assert_int_equal(client_traffic(site->client).requests, requests);
}

static void fail_reads_of_remote(void *context, const struct memory_call *call,
				 struct memory_outcome *outcome)
{
	if (call->kind == CALL_READ && strcmp(call->name, "REMOTE") == 0)
		outcome->error = -EIO;
}

static int refuse_to_connect(void *context, const char *settings, struct lsm_objects **ret,
			     struct lsm_error *error)
{
	fail_msg("nothing says where to connect");
	return -ENOTCONN;
}

static void expect_advice(const struct site *site)
{
	expect_text(&site->error, "cannot read REMOTE");
	expect_text(&site->error, "replace it with an empty file");
	expect_text(&site->error, "takeover");
}

static void an_unreadable_record_of_the_backup_is_named_with_a_way_out(void **state)
{
	SITE *site = pushed_site(*state);

	memory_storage_set_hook(site->storage, fail_reads_of_remote, NULL);
	site_repair(site, -EIO);
	expect_advice(site);
	open_stranded(site);
	assert_int_equal(site_push(site, true), -EIO);
	expect_advice(site);
	site_close(site);

	memory_storage_set_hook(site->storage, NULL, NULL);
	assert_ok(whole_file_write(site->storage, NULL, "REMOTE", slice_of(NULL, 0)));

	/* Unlike a missing file, an empty one still keeps a repair from giving anything up. */
	SITE *damaged = site_copy(site, *state);

	damaged->remote.objects = NULL;
	damaged->remote.connect = refuse_to_connect;
	flip_throughout(damaged->storage, largest_file(damaged->storage, ".sst").text);
	site_repair(damaged, -EREMOTEIO);

	open_stranded(site);
	assert_ok(site_push(site, true));
	site_write(site, 1);
	assert_ok(site_push(site, false));
	expect_server(*state, HARM_STEPS + 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		server_test(a_file_is_healed_once_the_backup_is_back),
		server_test(a_compaction_waits_for_the_backup),
		cmocka_unit_test(a_loss_is_undone_and_pushing_goes_on),
		server_test(a_store_with_such_a_loss_opens_to_push),
		server_test(a_loss_that_is_left_still_protects_the_backup),
		server_test(undoing_a_loss_does_not_excuse_a_rollback),
		server_test(a_loss_is_undone_beside_a_writer),
		cmocka_unit_test(a_repair_gives_up_nothing_that_the_backup_may_have),
		server_test(a_repair_that_loses_nothing_needs_no_backup),
		server_test(a_reader_that_may_not_wait_makes_no_request),
		server_test(an_unreadable_record_of_the_backup_is_named_with_a_way_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
