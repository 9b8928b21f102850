/*
 * A store that pushes and evicts, over a server that fails in every way, and crashes.
 *
 * Before requests and before changes to the disk, both sides are copied as a crash would leave
 * them. The remote must pull to a clean prefix, and the store must be whole and go on pushing.
 */
#include "site.h"
#include "support/alloc_faults.h"

#include <inttypes.h>
#include <stdio.h>

#define GRACE_S 100

enum sabotage {
	SABOTAGE_NONE,
	SABOTAGE_STUB_SYNC,
	SABOTAGE_TIES_SYNC,
	SABOTAGE_UPLOAD,
};

struct simulation {
	struct random random;
	enum sabotage sabotage;
	uint64_t stride; /* one point in this many is examined */
	unsigned fault_rate;

	struct server *server;
	struct site *site, *dead; /* the last one's requests may still arrive */
	bool down;
	uint64_t synced, pushed; /* steps that were acknowledged so */
	uint64_t digest, remote_steps;

	const char *wrong;
	uint64_t examined, with_evicted, faults, crashes;
};

static const char *examine_remote(struct simulation *sim)
{
	const char *wrong;
	uint64_t steps;

	if (server_digest(sim->server) == sim->digest)
		return NULL;

	sim->digest = server_digest(sim->server);
	wrong = judge_server(sim->server, &steps);
	if (!wrong && steps < MAX(sim->pushed, sim->remote_steps))
		wrong = "the remote has lost a push";
	sim->remote_steps = steps;
	return wrong;
}

/* That it can push all that it has, and in the end leaves nothing else in the remote. */
static const char *examine_future(struct site *site)
{
	SITE *reader = site_new(site->server, NULL);
	struct lsm_transfer_result head;
	struct lsm_storage *storage;
	const char *wrong;
	uint64_t steps;

	if (site_step(site) < 0 || site_wait(site) < 0)
		return "the store cannot push";
	for (int i = 0; i < 4; i++)
		site_pass(site, GRACE_S);

	wrong = judge_server(site->server, &steps);
	if (wrong || steps != site->steps)
		return wrong ?: "the remote lacks what was pushed";

	assert_ok(site_open_bucket(reader, &storage, &head));
	lsm_bucket_free(storage);
	if (server_count(site->server, "files/") != head.files)
		return "dead objects stay";

	site_close(site);
	return judge_files(&site->options);
}

static const char *examine_crash(struct simulation *sim)
{
	enum memory_crash crash =
		random_one_in(&sim->random, 2) ? CRASH_RANDOM : random_below(&sim->random, 4);
	CLEANUP(server_freep) struct server *server = server_copy(sim->server);
	SITE *site = site_crashed(sim->site, server, crash, random_next(&sim->random));
	const char *wrong;
	uint64_t steps;

	if (site_open(site) < 0)
		return "the store does not open with its remote";

	sim->with_evicted += site_status(site).evicted_files > 0;
	wrong = judge_store(site->db, &steps);
	if (!wrong && steps < MAX(sim->synced, sim->remote_steps))
		wrong = "the store has lost what was synced or pushed";
	return wrong ?: examine_future(site);
}

static void examine(struct simulation *sim, uint64_t stride)
{
	if (!sim->wrong && random_one_in(&sim->random, stride)) {
		sim->examined++;
		sim->wrong = examine_remote(sim) ?: examine_crash(sim);
	}
}

static void on_call(void *context, const struct memory_call *call, struct memory_outcome *outcome)
{
	struct simulation *sim = context;
	bool is_stub = strstr(call->name, ".evicted"), is_ties = strstr(call->name, "REMOTE");

	if (call->kind & (CALLS_CHANGING | CALLS_SYNCING) && strcmp(call->name, "CACHE") != 0)
		examine(sim,
			sim->stride * (is_stub || is_ties || call->kind == CALL_REMOVE ? 1 : 4));
	if (call->kind == CALL_SYNC)
		outcome->skip_sync = (sim->sabotage == SABOTAGE_STUB_SYNC && is_stub) ||
				     (sim->sabotage == SABOTAGE_TIES_SYNC && is_ties);
}

static enum fate on_request(void *context, const struct request *request)
{
	static const enum fate faults[] = { FATE_FAILS, FATE_LOSES_REPLY, FATE_REPEATS,
					    FATE_DELAYED };
	struct simulation *sim = context;
	bool on_head = strcmp(request->name, "head") == 0;

	examine(sim, on_head ? sim->stride / 4 + 1 : sim->stride);
	if (random_one_in(&sim->random, 20))
		client_deliver(sim->site->client);
	if (sim->dead && random_one_in(&sim->random, 20))
		client_deliver(sim->dead->client);

	if (sim->sabotage == SABOTAGE_UPLOAD && request->kind == REQUEST_PUT &&
	    strstr(request->name, "files/") && random_one_in(&sim->random, 10))
		return FATE_LIES;
	if (sim->down)
		return FATE_FAILS;
	if (sim->fault_rate == 0 || !random_one_in(&sim->random, on_head ? 4 : sim->fault_rate))
		return FATE_WORKS;

	sim->faults++;
	return faults[random_below(&sim->random, ARRAY_SIZE(faults))];
}

static void start(struct simulation *sim, struct site *site)
{
	sim->site = site;
	assert_ok(site_open(site));
	memory_storage_set_hook(site->storage, on_call, sim);
	client_set_hook(site->client, on_request, sim);
}

static void crash_for_good(struct simulation *sim)
{
	site_freep(&sim->dead);
	sim->dead = sim->site;
	start(sim, site_crashed(sim->dead, sim->server, random_below(&sim->random, 4),
				random_next(&sim->random)));
	assert_true(sim->site->steps >= sim->synced);
	sim->synced = sim->site->steps;
	sim->crashes++;
}

static void act(struct simulation *sim)
{
	struct site *site = sim->site;
	uint64_t choice = random_below(&sim->random, 100);
	int r;

	if (choice < 60) {
		site_write(site, 1 + random_below(&sim->random, 20));
	} else if (choice < 72) {
		site_pass(site, random_below(&sim->random, 60));
	} else if (choice < 78) {
		assert_ok(lsm_sync(site->db));
		sim->synced = site->steps;
	} else if (choice < 86) {
		r = site_wait(site);
		assert_true(r == 0 || r == -EHOSTUNREACH || r == -EAGAIN || sim->sabotage);
		sim->pushed = r == 0 ? site->steps : sim->pushed;
	} else if (choice < 89) {
		r = read_all(site->db);
		assert_true(r == 0 || r == -EREMOTEIO || sim->sabotage);
	} else if (choice < 92) {
		assert_ok(lsm_compact(site->db));
	} else if (choice < 96) {
		sim->down = !sim->down && random_one_in(&sim->random, 2);
	} else if (sim->sabotage == SABOTAGE_NONE) {
		crash_for_good(sim);
	}
}

static void simulate(struct simulation *sim, unsigned actions)
{
	struct site *first;

	sim->server = server_new();
	first = site_new(sim->server, NULL);
	first->remote.transfer.grace_s = GRACE_S;
	site_push_continuously(first, MIB);
	start(sim, first);
	for (unsigned i = 0; i < actions && !sim->wrong; i++) {
		act(sim);
		if (i == actions / 2)
			site_snapshot(sim->site);
	}
	examine(sim, 1);
	site_freep(&sim->dead);
	site_free(sim->site);
	server_free(sim->server);
}

static void the_remote_always_pulls_clean_and_the_store_goes_on(void **state)
{
	bool full = test_setting("LSMFS_TEST_FULL_SIZE", 0);
	uint64_t first = test_setting("LSMFS_TEST_SEED", 1), evicted = 0, faults = 0, crashes = 0;

	for (uint64_t seed = first; seed < first + test_setting("LSMFS_TEST_SEEDS", 4); seed++) {
		struct simulation sim = { { seed },
					  .stride = full ? 1 : 128,
					  .fault_rate = seed % 4 ? 40 : 0 };

		sites_encrypt(seed % 2 == 0);
		simulate(&sim, 120);
		sites_encrypt(false);
		if (sim.wrong)
			fail_msg("seed %" PRIu64 ", examination %" PRIu64 ": %s", seed,
				 sim.examined, sim.wrong);
		print_message("seed %" PRIu64 ": %" PRIu64 " crash points\n", seed, sim.examined);
		evicted += sim.with_evicted;
		faults += sim.faults;
		crashes += sim.crashes;
	}
	assert_true(evicted > 0 && faults > 0 && crashes > 0);
}

static void it_notices_a_missing_sync_and_a_missing_object(void **state)
{
	for (enum sabotage sabotage = SABOTAGE_STUB_SYNC; sabotage <= SABOTAGE_UPLOAD; sabotage++) {
		struct simulation sim = { { 1 }, sabotage, .stride = 16 };

		simulate(&sim, 120);
		assert_non_null(sim.wrong);
		print_message("caught: %s\n", sim.wrong);
	}
}

/* ---- One round that pushes, evicts and sweeps, with a failure at each of its points ---- */

enum place {
	AT_REQUEST,
	AT_REPLY,
	AT_STORAGE,
	AT_ALLOCATION,
};

struct strike {
	enum place place;
	uint64_t left;
	bool struck;
};

/* The server stays down afterwards, so the writer cannot learn what happened. */
static enum fate strike_request(void *context, const struct request *request)
{
	struct strike *strike = context;

	if (strike->struck)
		return FATE_FAILS;
	strike->struck = strike->left-- == 0;
	return !strike->struck             ? FATE_WORKS
	       : strike->place == AT_REPLY ? FATE_LOSES_REPLY
					   : FATE_FAILS;
}

static bool run_with_failure(struct site *origin, enum place place, uint64_t point)
{
	CLEANUP(server_freep) struct server *server = server_copy(origin->server);
	SITE *site = site_crashed(origin, server, CRASH_KEEP_ALL, 0), *next = NULL;
	struct strike strike = { place, point, false };
	uint64_t steps;
	int r;

	memory_storage_set_guard(site->storage, alloc_faults_pause, alloc_faults_resume);
	client_set_guard(site->client, alloc_faults_pause, alloc_faults_resume);
	assert_ok(site_open(site));
	site->now_ns += GRACE_S * NS_PER_S;
	if (place == AT_STORAGE)
		memory_storage_set_fault(
			site->storage,
			&(struct memory_fault){ .after = point, .outcome.error = -EIO });
	else if (place == AT_ALLOCATION)
		alloc_faults_arm(point, false);
	else
		client_set_hook(site->client, strike_request, &strike);
	r = site_wait(site);
	strike.struck |= alloc_faults_disarm() + memory_storage_strikes(site->storage) > 0;
	assert_true(r == 0 || strike.struck);
	assert_true(strike.struck || site_status(site).deleted_objects > 0);
	assert_true(strike.struck ||
		    site_status(site).evicted_files > site_status(origin).evicted_files);

	assert_string_equal(judge_server(server, &steps) ?: "sound", "sound");
	assert_true(r != 0 || steps == origin->steps);
	next = site_crashed(site, server, CRASH_RANDOM, point);
	assert_ok(site_open(next));
	assert_int_equal(next->steps, origin->steps);
	assert_string_equal(examine_future(next) ?: "sound", "sound");
	return strike.struck;
}

static void a_failure_at_any_point_of_a_round_harms_nothing(void **state)
{
	uint64_t stride = test_setting("LSMFS_TEST_FULL_SIZE", 0) ? 1 : 7;
	SITE *origin = site_new(*state, NULL);

	origin->remote.transfer.grace_s = GRACE_S;
	site_push_continuously(origin, MIB);
	assert_ok(site_open(origin));
	site_write(origin, 120);
	assert_ok(lsm_compact(origin->db));
	assert_ok(site_wait(origin));
	site_write(origin, 20);
	assert_ok(lsm_sync(origin->db));

	for (enum place place = AT_REQUEST; place <= AT_ALLOCATION; place++) {
		uint64_t point = 0;

		while (run_with_failure(origin, place, point))
			point += place < AT_STORAGE ? 1 : stride;
		assert_true(point > 8);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_remote_always_pulls_clean_and_the_store_goes_on),
		cmocka_unit_test(it_notices_a_missing_sync_and_a_missing_object),
		server_test(a_failure_at_any_point_of_a_round_harms_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
