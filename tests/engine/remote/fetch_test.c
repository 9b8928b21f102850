/* Bringing evicted values back. */
#include "site.h"

#include "base/codec.h"
#include "lsm_fetch.h"

#define LOCAL_SIZE (2 * MIB)
/* The first steps write the keys in order, so a few keys lie in a few segments. */
#define FEW 12

static struct lsm_fetch_result result;

static struct site *site_evicted(struct server *server)
{
	struct site *site = site_started(server, LOCAL_SIZE);

	site_write(site, SITE_KEYS);
	assert_ok(site_wait(site));
	return site;
}

static int find(struct site *site, uint32_t number, struct lsm_value *ret)
{
	uint8_t key[4];

	store_be32(key, number);
	return lsm_find(site->db, NULL, 0, key, sizeof(key), ret);
}

static int fetch_keys(struct site *site, uint32_t first, uint32_t count, bool dry_run)
{
	struct lsm_fetch *fetch = NULL;
	int r;

	assert_ok(lsm_fetch_new(site->db, &fetch));
	for (uint32_t number = first; number < first + count; number++) {
		CLEANUP(lsm_value_release) struct lsm_value value = { 0 };

		if (find(site, number, &value) > 0)
			assert_ok(lsm_fetch_add(fetch, &value));
	}
	r = lsm_fetch_run(fetch, dry_run, NULL, NULL, &result, &site->error);
	lsm_fetch_free(fetch);
	return r;
}

static unsigned count_evicted(struct site *site, uint32_t first, uint32_t count)
{
	unsigned evicted = 0;

	for (uint32_t number = first; number < first + count; number++) {
		CLEANUP(lsm_value_release) struct lsm_value value = { 0 };

		evicted += find(site, number, &value) > 0 && lsm_value_is_evicted(&value);
	}
	return evicted;
}

/* Writes the local size, under keys of its own. */
static void crowd(struct site *site)
{
	static uint64_t serial;
	uint8_t value[16 * KIB];

	for (uint64_t written = 0; written < LOCAL_SIZE; written += sizeof(value)) {
		uint64_t key = ++serial;

		random_fill(&(struct random){ key }, value, sizeof(value));
		assert_ok(lsm_put(site->db, 0, &key, sizeof(key), value, sizeof(value), NULL));
	}
	assert_ok(site_wait(site));
}

static void fetched_values_stay_through_new_writes_and_a_reopening_until_their_time(void **state)
{
	SITE *site = site_evicted(*state);
	uint64_t evicted_bytes = site_status(site).evicted_bytes;

	assert_ok(fetch_keys(site, 0, FEW, true));
	assert_true(result.moved_bytes > 0 && count_evicted(site, 0, FEW) > 0);
	assert_ok(fetch_keys(site, 0, FEW, false));
	assert_int_equal(site_status(site).evicted_bytes, evicted_bytes - result.moved_bytes);

	site_close(site);
	assert_ok(site_open(site));
	crowd(site);
	assert_int_equal(count_evicted(site, 0, FEW), 0);
	assert_true(site_status(site).local_bytes <= LOCAL_SIZE);
	expect_store(site->db, SITE_KEYS);

	site_pass(site, LSM_FETCH_KEEP_DAYS * DAY_S + 1);
	crowd(site);
	assert_true(count_evicted(site, 0, FEW) > 0);
}

static void later_fetches_displace_the_earliest(void **state)
{
	SITE *site = site_evicted(*state);

	for (uint32_t first = SITE_KEYS / 2; first >= FEW; first -= FEW)
		assert_ok(fetch_keys(site, first, FEW, false));
	crowd(site);
	assert_int_equal(count_evicted(site, 2 * FEW, FEW), 0);
	assert_true(count_evicted(site, SITE_KEYS / 2, FEW) > 0);
}

static void a_bad_sector_in_the_list_stops_neither_eviction_nor_a_fetch(void **state)
{
	SITE *site = site_evicted(*state);

	assert_ok(fetch_keys(site, 0, FEW, false));
	memory_storage_set_fault(site->storage,
				 &(struct memory_fault){ CALL_READ, "FETCHED", .persistent = true,
							 .outcome.error = -EIO });
	crowd(site);
	assert_true(site_status(site).local_bytes <= LOCAL_SIZE);
	assert_ok(fetch_keys(site, 0, FEW, false));
	assert_int_equal(count_evicted(site, 0, FEW), 0);
}

static void what_does_not_fit_is_refused_whole(void **state)
{
	SITE *site = site_evicted(*state);
	uint64_t evicted_bytes = site_status(site).evicted_bytes;

	assert_int_equal(fetch_keys(site, 0, SITE_KEYS, false), -EFBIG);
	assert_true(result.held_bytes > result.room_bytes);
	memory_storage_set_limit(site->storage, memory_storage_used(site->storage) + 8 * KIB);
	assert_int_equal(fetch_keys(site, 0, FEW, false), -ENOSPC);
	assert_int_equal(site_status(site).evicted_bytes, evicted_bytes);
}

static void nothing_comes_from_a_silent_remote_or_a_damaged_object(void **state)
{
	SITE *site = site_evicted(*state);
	uint64_t evicted_bytes = site_status(site).evicted_bytes;

	client_set_fate(site->client, FATE_FAILS);
	assert_int_equal(fetch_keys(site, 0, FEW, false), -EHOSTUNREACH);
	client_set_fate(site->client, FATE_WORKS);

	for (size_t i = 0; i < server_count(*state, "files/"); i++)
		server_flip(*state, server_name_at(*state, "files/", i).text, 100);
	assert_int_equal(fetch_keys(site, 0, FEW, false), -EUCLEAN);
	assert_int_equal(site_status(site).evicted_bytes, evicted_bytes);
}

static void lose_power(void *context, const struct memory_call *call,
		       struct memory_outcome *outcome)
{
	struct site *site = context;

	if (call->kind & (CALLS_CHANGING | CALLS_SYNCING)) {
		SITE *after = site_crashed(site, site->server, CRASH_RANDOM, call->index);

		after->remote.push = false;
		after->remote.local_size = 0;
		assert_ok(site_open(after));
		expect_store(after->db, SITE_KEYS);
	}
}

static void a_fetch_survives_a_crash_anywhere_and_is_durable(void **state)
{
	SITE *site = site_evicted(*state);
	SITE *after = NULL;

	memory_storage_set_hook(site->storage, lose_power, site);
	assert_ok(fetch_keys(site, 0, FEW, false));
	memory_storage_set_hook(site->storage, NULL, NULL);

	after = site_crashed(site, *state, CRASH_DROP_ALL, 0);
	assert_ok(site_open(after));
	assert_int_equal(count_evicted(after, 0, FEW), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		server_test(
			fetched_values_stay_through_new_writes_and_a_reopening_until_their_time),
		server_test(later_fetches_displace_the_earliest),
		server_test(a_bad_sector_in_the_list_stops_neither_eviction_nor_a_fetch),
		server_test(what_does_not_fit_is_refused_whole),
		server_test(nothing_comes_from_a_silent_remote_or_a_damaged_object),
		server_test(a_fetch_survives_a_crash_anywhere_and_is_durable),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
