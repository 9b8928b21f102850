/* Starting, changing and ending continuous pushing while the store is open. */
#include "site.h"

#include "lsm_config.h"

#include <pthread.h>
#include <semaphore.h>

#define OTHER_URL "s3://other/prefix"

static struct site *site_changeable(struct server *server, bool manual)
{
	struct site *site = site_new(server, NULL);

	site->remote.changeable = true;
	site->remote.objects = NULL;
	site->options.remote = &site->remote;
	site->options.manual = manual;
	assert_ok(site_open(site));
	return site;
}

/* NULL ends the pushing. */
static int push_to(struct site *site, struct lsm_objects *client, uint64_t local_size)
{
	struct lsm_remote_options options = site->remote;

	options.objects = client;
	options.push = client;
	options.local_size = local_size;
	return lsm_remote_change(site->db, &options, &site->error);
}

static void pushing_starts_moves_and_ends(void **state)
{
	CLEANUP(server_freep) struct server *other = server_new();
	CLEANUP(client_freep) struct lsm_objects *client = client_new(other, OTHER_URL);
	SITE *site = site_changeable(*state, true), *twin = NULL;
	struct lsm_config config;

	site_write(site, 10);
	assert_false(site_status(site).pushing);
	assert_ok(push_to(site, site->client, 0));
	site_pass(site, 1);
	expect_server(*state, 10);

	assert_ok(push_to(site, client, 0));
	assert_false(site_status(site).current);
	site_write(site, 10);
	assert_ok(site_wait(site));
	assert_ok(lsm_config_set(site->db, "travels"));
	assert_false(site_status(site).current);
	assert_ok(site_wait(site));
	twin = site_pulled(other, NULL);
	lsm_config_get(twin->db, &config);
	assert_string_equal(config.text, "travels");

	assert_ok(push_to(site, NULL, 0));
	site_write(site, 10);
	site_pass(site, 3600);
	assert_false(site_status(site).pushing);
	assert_int_equal(site_wait(site), -EINVAL);
	site_close(site);
	expect_server(*state, 10);
	expect_server(other, 20);
}

static void a_shorter_interval_holds_at_once(void **state)
{
	SITE *site = site_changeable(*state, true);

	assert_ok(push_to(site, site->client, 0));
	site_pass(site, 1);
	site_write(site, 5);
	site_pass(site, 10);
	expect_server(*state, 0);

	site->remote.push_interval_ms = 5000;
	assert_ok(push_to(site, site->client, 0));
	site_pass(site, 1);
	expect_server(*state, 5);
}

static void a_refused_remote_changes_nothing(void **state)
{
	CLEANUP(server_freep) struct server *other = server_new();
	CLEANUP(client_freep) struct lsm_objects *client = client_new(other, OTHER_URL);
	SITE *site = site_changeable(*state, true), *stranger = site_started(other, UINT64_MAX);

	site_write(stranger, 3);
	assert_ok(site_wait(stranger));
	assert_int_equal(push_to(stranger, NULL, 0), -EINVAL);

	assert_ok(push_to(site, site->client, 0));
	assert_int_equal(push_to(site, client, 0), -EPERM);
	client_set_fate(client, FATE_FAILS);
	assert_int_equal(push_to(site, client, 0), -EHOSTUNREACH);
	assert_int_equal(push_to(site, NULL, MIB), -EINVAL);

	site_write(site, 7);
	assert_ok(site_wait(site));
	expect_server(*state, 7);
	expect_server(other, 3);
}

static void a_first_local_size_evicts_and_ties_the_store_to_its_remote(void **state)
{
	CLEANUP(server_freep) struct server *other = server_new();
	CLEANUP(client_freep) struct lsm_objects *client = client_new(other, OTHER_URL);
	SITE *site = site_changeable(*state, true);
	uint64_t evicted;

	site_write(site, SITE_KEYS);
	assert_ok(push_to(site, site->client, MIB));
	site_write(site, SITE_KEYS);
	assert_ok(site_wait(site));
	assert_true(site_status(site).evicted_files > 0);
	assert_true(memory_storage_used(site->storage) <= MIB);
	assert_int_equal(push_to(site, client, MIB), -EREMOTE);

	assert_ok(push_to(site, NULL, 0));
	evicted = site_status(site).evicted_bytes;
	expect_store(site->db, site->steps);
	site_write(site, SITE_KEYS);
	assert_true(site_status(site).evicted_bytes <= evicted);
	expect_store(site->db, site->steps);
}

struct waiter {
	struct site *site;
	sem_t hung;
	atomic_bool is_silent;
	int result;
};

static enum fate hang_if_silent(void *context, const struct request *request)
{
	struct waiter *waiter = context;

	if (!waiter->is_silent)
		return FATE_WORKS;
	sem_post(&waiter->hung);
	return FATE_HANGS;
}

static void *wait_for_push(void *context)
{
	struct waiter *waiter = context;

	waiter->result = lsm_remote_wait(waiter->site->db, 0, NULL, NULL, NULL);
	return NULL;
}

/* Returns what someone is told who waits for a push, when a silent server makes way for `next`. */
static int leave_silent_server(struct server *server, struct lsm_objects *next)
{
	SITE *site = site_changeable(server, false);
	struct waiter waiter = { .site = site };
	pthread_t thread;

	sem_init(&waiter.hung, 0, 0);
	client_set_hook(site->client, hang_if_silent, &waiter);
	assert_ok(push_to(site, site->client, 0));
	assert_ok(site_wait(site));
	site_write(site, 20);
	waiter.is_silent = true;
	assert_ok(pthread_create(&thread, NULL, wait_for_push, &waiter));
	sem_wait(&waiter.hung);

	assert_ok(push_to(site, next, 0));
	assert_ok(pthread_join(thread, NULL));
	assert_int_equal(site_status(site).current, next != NULL);
	site_close(site);
	return waiter.result;
}

static void a_silent_server_does_not_hold_up_the_end(void **state)
{
	assert_int_not_equal(leave_silent_server(*state, NULL), 0);
}

static void a_wait_goes_on_with_the_next_server(void **state)
{
	CLEANUP(server_freep) struct server *other = server_new();
	CLEANUP(client_freep) struct lsm_objects *client = client_new(other, OTHER_URL);

	assert_ok(leave_silent_server(*state, client));
	expect_server(other, 20);
}

static void *write_steps(void *site)
{
	site_write(site, 3 * SITE_KEYS);
	return NULL;
}

static void writers_go_on_through_changes(void **state)
{
	SITE *site = site_changeable(*state, false);
	pthread_t thread;

	assert_ok(push_to(site, site->client, MIB));
	assert_ok(pthread_create(&thread, NULL, write_steps, site));
	for (unsigned i = 0; i < 100; i++) {
		assert_ok(push_to(site, NULL, 0));
		assert_ok(push_to(site, site->client, i % 3 * MIB));
	}
	assert_ok(pthread_join(thread, NULL));
	assert_ok(site_wait(site));
	expect_store(site->db, 3 * SITE_KEYS);
	expect_server(*state, 3 * SITE_KEYS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		server_test(pushing_starts_moves_and_ends),
		server_test(a_shorter_interval_holds_at_once),
		server_test(a_refused_remote_changes_nothing),
		server_test(a_first_local_size_evicts_and_ties_the_store_to_its_remote),
		server_test(a_silent_server_does_not_hold_up_the_end),
		server_test(a_wait_goes_on_with_the_next_server),
		server_test(writers_go_on_through_changes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
