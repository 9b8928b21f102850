/* A store that pushes by itself. */
#include "site.h"
#include "support/tmpdir.h"

#include <pthread.h>
#include <semaphore.h>

static uint64_t requests(struct site *site)
{
	return client_traffic(site->client).requests;
}

static void pass_slowly(struct site *site, unsigned seconds)
{
	while (seconds-- > 0)
		site_pass(site, 1);
}

static void a_change_is_sent_within_the_interval_and_then_nothing_is(void **state)
{
	SITE *site = site_started(*state, UINT64_MAX);
	uint64_t before, changes;

	pass_slowly(site, 100);
	assert_true(site_status(site).current);
	site_write(site, 50);
	before = requests(site);
	pass_slowly(site, 30);
	assert_int_equal(requests(site), before);
	assert_false(site_status(site).current);
	assert_int_equal(site_status(site).lag_ns, 30 * NS_PER_S);
	assert_in_range(site_status(site).unsent_bytes, 200 * KIB, 600 * KIB);

	pass_slowly(site, 30);
	expect_server(*state, 50);
	assert_true(site_status(site).current);
	assert_int_equal(site_status(site).lag_ns + site_status(site).unsent_bytes, 0);

	pass_slowly(site, 120);
	before = requests(site);
	changes = memory_storage_calls(site->storage, CALLS_CHANGING | CALLS_SYNCING | CALL_READ);
	pass_slowly(site, 3600);
	site_close(site);
	assert_int_equal(requests(site), before);
	assert_true(memory_storage_calls(site->storage, CALLS_CHANGING | CALLS_SYNCING |
								CALL_READ) < changes + 10);
}

static void a_new_snapshot_is_a_change(void **state)
{
	SITE *site = site_started(*state, UINT64_MAX), *twin = NULL;

	site_write(site, 5);
	assert_ok(site_wait(site));
	site_snapshot(site);
	assert_false(site_status(site).current);
	assert_ok(site_wait(site));
	twin = site_pulled(*state, &(struct lsm_pull_options){ .snapshot = "at-5" });
	expect_store(twin->db, 5);
}

static void an_idle_store_sweeps_once(void **state)
{
	SITE *site = site_started(*state, UINT64_MAX), *twin = NULL;
	uint64_t before;

	site_write(site, SITE_KEYS);
	assert_ok(site_wait(site));
	site_write(site, 1000);
	pass_slowly(site, 300);
	assert_int_equal(site_status(site).deleted_objects, 0);

	site_pass(site, DAY_S);
	twin = site_pulled(*state, NULL);
	assert_int_equal(server_count(*state, "files/"), twin->result.files);
	before = requests(site);
	site_pass(site, DAY_S);
	assert_int_equal(requests(site), before);
}

static void a_commit_sends_again_what_went_missing_over_an_hour_ago(void **state)
{
	SITE *site = site_started(*state, UINT64_MAX);

	site_write(site, 50);
	assert_ok(site_wait(site));
	while (server_count(*state, "files/") > 0)
		server_remove(*state, server_name_at(*state, "files/", 0).text);
	site_pass(site, 3600);
	site_write(site, 1);
	assert_ok(site_wait(site));
	expect_server(*state, 51);
}

static void local_work_goes_on_while_the_server_is_down(void **state)
{
	SITE *site = site_started(*state, UINT64_MAX);
	struct lsm_remote_status last;
	uint64_t before;

	site_write(site, 10);
	assert_ok(site_wait(site));
	client_set_fate(site->client, FATE_FAILS);
	before = requests(site);
	for (int i = 0; i < 300; i++) {
		site_write(site, 1);
		site_pass(site, 1);
	}
	assert_in_range(requests(site) - before, 5, 20);
	assert_int_equal(site->warnings, 1);
	assert_int_equal(site_status(site).error, -EHOSTUNREACH);
	assert_int_equal(site_wait(site), -EHOSTUNREACH);
	assert_ok(lsm_failure(site->db));

	site->remote.closing_status = &last;
	site_close(site);
	assert_ok(site_open(site));
	site_close(site);
	assert_false(last.current);
	assert_true(last.unsent_bytes > MIB);
	expect_text(&site->warning, "lacks");
	expect_server(*state, 10);

	assert_ok(site_open(site));
	client_set_fate(site->client, FATE_WORKS);
	pass_slowly(site, 31);
	expect_server(*state, 310);
	site_write(site, 1);
	site_close(site);
	assert_true(last.current);
	expect_server(*state, 311);
}

static void the_open_fails_for_a_remote_that_it_cannot_use(void **state)
{
	SITE *site = site_new(*state, NULL), *other = site_new(*state, NULL);

	site_push_continuously(site, UINT64_MAX);
	client_set_fate(site->client, FATE_FAILS);
	assert_int_equal(site_open(site), -EHOSTUNREACH);
	client_set_fate(site->client, FATE_DENIED);
	assert_int_equal(site_open(site), -EACCES);
	client_set_fate(site->client, FATE_WORKS);
	assert_ok(site_open(site));
	site_write(site, 3);
	assert_ok(site_wait(site));

	site_push_continuously(other, UINT64_MAX);
	assert_int_equal(site_open(other), -EPERM);
	other->remote.transfer.takeover = true;
	assert_ok(site_open(other));
	expect_server(*state, 3);

	/* It has nothing to send, and must learn of it all the same. */
	assert_int_equal(site_wait(site), -EPERM);
	assert_true(site_status(site).fenced);
	expect_text(&site->warning, "pushing has ended");

	/* A takeover is for once: the other does not answer this one with another. */
	assert_ok(site_push(site, true));
	assert_int_equal(site_wait(other), -EPERM);
	site_write(site, 1);
	assert_ok(site_wait(site));
	expect_server(*state, 4);
}

/* ---- With threads ---- */

static struct site *threaded_site(struct server *server, uint64_t local_size)
{
	struct site *site = site_new(server, NULL);

	site->options.manual = false;
	site->options.environment.monotonic_ns = site->options.environment.realtime_ns = NULL;
	site->options.sync_interval_ms = site->remote.push_interval_ms = 5;
	site->remote.transfer.grace_s = 0;
	site_push_continuously(site, local_size);
	return site;
}

static void a_close_gives_up_on_a_server_that_hangs(void **state)
{
	SITE *site = threaded_site(*state, UINT64_MAX);
	struct lsm_remote_status last;

	site->remote.close_wait_ms = 20;
	site->remote.closing_status = &last;
	assert_ok(site_open(site));
	site_write(site, 5);
	assert_ok(site_wait(site));
	client_set_fate(site->client, FATE_HANGS);
	site_write(site, 50);
	assert_int_equal(lsm_remote_wait(site->db, 20, NULL, NULL, &site->error), -ETIMEDOUT);
	expect_text(&site->error, "still lacks");
	site_close(site);
	assert_false(last.current);
	assert_true(last.unsent_bytes > 100 * KIB);
	expect_server(*state, 5);
}

struct reader {
	struct site *site;
	pthread_t thread;
	atomic_bool stop;
	int result;
};

static void *keep_reading(void *argument)
{
	struct reader *reader = argument;

	while (!reader->stop && reader->result == 0)
		reader->result = read_all(reader->site->db);
	return NULL;
}

static void it_commits_under_constant_writes_and_reads(void **state)
{
	for (uint64_t local_size = MIB; local_size < 3 * MIB; local_size += MIB) {
		CLEANUP(server_freep) struct server *server = server_new();
		SITE *site = threaded_site(server, local_size == MIB ? MIB : UINT64_MAX);
		struct reader readers[2] = { { .site = site }, { .site = site } };

		assert_ok(site_open(site));
		for (size_t i = 0; i < ARRAY_SIZE(readers); i++)
			assert_ok(pthread_create(&readers[i].thread, NULL, keep_reading,
						 &readers[i]));
		while (site_status(site).commits < 20 || site->steps < 2000) {
			CLEANUP(server_freep) struct server *copy = NULL;
			uint64_t steps;

			site_write(site, 200);
			if (site->steps == 1000)
				assert_ok(site_push(site, false));
			copy = server_copy(server);
			assert_string_equal(judge_server(copy, &steps) ?: "sound", "sound");
		}
		for (size_t i = 0; i < ARRAY_SIZE(readers); i++) {
			readers[i].stop = true;
			assert_ok(pthread_join(readers[i].thread, NULL));
			assert_ok(readers[i].result);
		}
		expect_store(site->db, site->steps);
		site_close(site);
		assert_string_equal(site->warning.message, "");
		expect_server(server, site->steps);
	}
}

struct gate {
	sem_t opened;
	atomic_bool passed, timed_out;
};

static enum fate hold_first_commit(void *context, const struct request *request)
{
	struct timespec deadline = { .tv_sec = time(NULL) + 20 };
	struct gate *gate = context;

	if (request->kind == REQUEST_PUT && strcmp(request->name, "head") == 0 &&
	    !atomic_exchange(&gate->passed, true))
		gate->timed_out = sem_timedwait(&gate->opened, &deadline) < 0;
	return FATE_WORKS;
}

static void writers_go_on_while_a_backlog_is_sent(void **state)
{
	static struct gate gate;
	SITE *site = threaded_site(*state, MIB);
	uint64_t start_bytes;

	site->options.remote = NULL;
	assert_ok(site_open(site));
	for (int i = 0; i < 5; i++) {
		site_write(site, SITE_KEYS);
		site_snapshot(site);
	}
	start_bytes = site_status(site).local_bytes;
	assert_true(start_bytes > 6 * MIB);
	site_close(site);

	assert_ok(sem_init(&gate.opened, 0, 0));
	client_set_hook(site->client, hold_first_commit, &gate);
	site->options.remote = &site->remote;
	assert_ok(site_open(site));
	site_write(site, 100);
	assert_ok(sem_post(&gate.opened));
	assert_false(gate.timed_out);

	/* They are slowed enough for the directory to shrink all the same. */
	while (site_status(site).local_bytes > MIB) {
		site_write(site, 1);
		assert_true(site_status(site).local_bytes < start_bytes + start_bytes / 2 + MIB);
	}
	site_close(site);
	expect_server(*state, site->steps);
}

static void it_evicts_from_a_real_directory(void **state)
{
	CLEANUP(tmpdir_remove) struct tmpdir dir = tmpdir_make();
	SITE *site = threaded_site(*state, MIB);
	struct lsm_remote_info info;

	site->options.storage = NULL;
	assert_ok(lsm_open(dir.path, &site->options, &site->db, NULL));
	site_write(site, 400);
	expect_store(site->db, 400);
	assert_true(site_status(site).local_bytes < MIB + 128 * KIB);
	assert_int_equal(lsm_remote_info(dir.path, &info, NULL), 1);
	assert_true(info.evicted_files > 50);
	assert_string_equal(info.settings, SITE_URL);
	site_close(site);

	assert_ok(lsm_open(dir.path, &site->options, &site->db, NULL));
	expect_store(site->db, 400);
	site_close(site);
	expect_server(*state, 400);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		server_test(a_change_is_sent_within_the_interval_and_then_nothing_is),
		server_test(a_new_snapshot_is_a_change),
		server_test(an_idle_store_sweeps_once),
		server_test(a_commit_sends_again_what_went_missing_over_an_hour_ago),
		server_test(local_work_goes_on_while_the_server_is_down),
		server_test(the_open_fails_for_a_remote_that_it_cannot_use),
		server_test(a_close_gives_up_on_a_server_that_hangs),
		cmocka_unit_test(it_commits_under_constant_writes_and_reads),
		server_test(writers_go_on_while_a_backlog_is_sent),
		server_test(it_evicts_from_a_real_directory),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
