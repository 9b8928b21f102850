#include "site.h"

#include "base/codec.h"
#include "base/lock.h"

#include <inttypes.h>
#include <stdio.h>

#define VALUE_SIZE_MAX (16 * KIB)
#define STEP_KEY "step"

static uint64_t read_clock(void *context)
{
	return ((struct site *)context)->now_ns;
}

static void draw_id(void *context, void *bytes, size_t size)
{
	struct site *site = context;

	random_fill(&(struct random){ site->next_id++ * 1000003 }, bytes, size);
}

static void note_event(void *context, const struct lsm_event *event)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	struct site *site = context;

	if (event->kind != LSM_EVENT_WARNING)
		return;

	WITH_MUTEX(&mutex);
	snprintf(site->warning.message, sizeof(site->warning.message), "%s", event->text);
	site->warnings++;
}

static bool encrypting;

void sites_encrypt(bool encrypt)
{
	encrypting = encrypt;
}

struct site *site_new(struct server *server, struct lsm_storage *storage)
{
	static _Atomic uint64_t sites;
	struct site *site = calloc(1, sizeof(*site));

	assert_non_null(site);
	site->server = server;
	site->client = client_new(server, SITE_URL);
	site->storage = storage ?: memory_new();
	site->now_ns = 1000 * DAY_S * NS_PER_S;
	site->next_id = ++sites << 24;

	lsm_options_init(&site->options);
	site->options.storage = site->storage;
	site->options.key = test_key_if(encrypting);
	site->options.create = site->options.manual = true;
	site->options.memtable_size = site->options.table_size = 32 * KIB;
	site->options.segment_size = SITE_SEGMENT_SIZE;
	site->options.cache_size = MIB;
	site->options.inline_threshold = 256;
	site->options.environment =
		(struct lsm_environment){ read_clock, read_clock, draw_id, site };
	site->options.on_event = note_event;
	site->options.event_context = site;
	lsm_remote_options_init(&site->remote);
	site->remote.objects = site->client;
	return site;
}

void site_free(struct site *site)
{
	memory_storage_set_hook(site->storage, NULL, NULL);
	if (site->options.manual) {
		client_set_hook(site->client, NULL, NULL);
		client_set_fate(site->client, FATE_FAILS);
	}
	lsm_close(site->db);
	client_free(site->client);
	storage_free(site->storage);
	free(site);
}

int site_open_bucket(struct site *site, struct lsm_storage **ret, struct lsm_transfer_result *head)
{
	struct lsm_bucket_options options = { .key = site->options.key };

	return lsm_bucket_open(site->client, &options, ret, head, &site->error);
}

void site_push_continuously(struct site *site, uint64_t local_size)
{
	site->remote.push = true;
	site->remote.local_size = local_size == UINT64_MAX ? 0 : local_size;
	site->options.remote = &site->remote;
}

static int read_steps(struct lsm *db, const struct lsm_snapshot *snapshot, uint64_t *ret)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	int r = lsm_get(db, snapshot, 0, STEP_KEY, strlen(STEP_KEY), &value);

	*ret = r > 0 ? load_le64(value.data) : 0;
	return MIN(r, 0);
}

int site_open(struct site *site)
{
	return lsm_open(NULL, &site->options, &site->db, &site->error)
		       ?: read_steps(site->db, NULL, &site->steps);
}

void site_close(struct site *site)
{
	assert_ok(lsm_close(TAKE(site->db)));
}

struct site *site_started(struct server *server, uint64_t local_size)
{
	struct site *site = site_new(server, NULL);

	if (local_size > 0)
		site_push_continuously(site, local_size);
	assert_ok(site_open(site));
	return site;
}

struct site *site_crashed(struct site *site, struct server *server, enum memory_crash crash,
			  uint64_t seed)
{
	struct site *next = site_new(server, memory_image(site->storage, crash, seed));

	next->now_ns = site->now_ns;
	next->remote = site->remote;
	next->remote.objects = next->client;
	next->options.remote = site->options.remote ? &next->remote : NULL;
	return next;
}

struct site *site_pulled(struct server *server, const struct lsm_pull_options *options)
{
	struct site *site = site_new(server, NULL);

	if (lsm_pull(site->client, NULL, &site->options, options, &site->result, &site->error) < 0)
		fail_msg("%s", site->error.message);
	site->options.remote = &site->remote;
	assert_ok(site_open(site));
	return site;
}

/* ---- The steps ---- */

/* The first ones fill every key. */
static uint32_t key_of(uint64_t step)
{
	return (uint32_t)(step <= SITE_KEYS ? step - 1 : random_next(&(struct random){ step })) %
	       SITE_KEYS;
}

/* Its size; 0 for a delete. One in four compresses. */
static size_t value_of(uint64_t step, uint8_t value[VALUE_SIZE_MAX])
{
	struct random random = { ~step };
	size_t size = random_one_in(&random, 16) ? 0 : 1 + random_below(&random, VALUE_SIZE_MAX);
	size_t varied = step % 4 == 0 ? size / 2 : size;

	random_fill(&random, value, varied);
	memset(value + varied, (int)step, size - varied);
	return size;
}

int site_step(struct site *site)
{
	uint8_t key[4], number[8], value[VALUE_SIZE_MAX];
	size_t size = value_of(site->steps + 1, value);
	struct lsm_batch *batch = NULL;
	int r = lsm_batch_new(site->db, &batch);

	if (r != 0)
		return r;

	store_be32(key, key_of(site->steps + 1));
	store_le64(number, site->steps + 1);
	if (size > 0)
		lsm_batch_put(batch, 0, key, sizeof(key), value, size);
	else
		lsm_batch_delete(batch, 0, key, sizeof(key));
	lsm_batch_put(batch, 0, STEP_KEY, strlen(STEP_KEY), number, sizeof(number));
	r = lsm_write(site->db, batch, NULL);
	lsm_batch_free(batch);
	site->steps += r == 0;
	return r;
}

void site_write(struct site *site, uint64_t steps)
{
	while (steps-- > 0)
		assert_ok(site_step(site));
}

void site_snapshot(struct site *site)
{
	char name[32];

	snprintf(name, sizeof(name), "at-%" PRIu64, site->steps);
	assert_ok(lsm_snapshot_create(site->db, name, NULL));
}

void site_pass(struct site *site, uint64_t seconds)
{
	unsigned steps = 0;
	int r;

	site->now_ns += seconds * NS_PER_S;
	while ((r = lsm_step(site->db)) > 0)
		assert_true(++steps < 10000);
	assert_ok(r);
}

int site_push(struct site *site, bool takeover)
{
	struct lsm_transfer_options options = site->remote.transfer;

	options.takeover = takeover;
	return lsm_push(site->db, site->client, &options, NULL, NULL, &site->result, &site->error);
}

int site_wait(struct site *site)
{
	return lsm_remote_wait(site->db, 0, NULL, NULL, &site->error);
}

struct lsm_remote_status site_status(struct site *site)
{
	struct lsm_remote_status status;

	lsm_remote_status(site->db, &status);
	return status;
}

/* ---- Judging ---- */

static const char *judge_moment(struct lsm *db, const struct lsm_snapshot *snapshot,
				uint64_t *steps)
{
	uint64_t last[SITE_KEYS] = { 0 };

	if (read_steps(db, snapshot, steps) < 0)
		return "the step cannot be read";
	for (uint64_t step = 1; step <= *steps; step++)
		last[key_of(step)] = step;

	for (uint32_t k = 0; k < SITE_KEYS; k++) {
		CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
		uint8_t key[4], expected[VALUE_SIZE_MAX];
		size_t size = last[k] > 0 ? value_of(last[k], expected) : 0;
		int r;

		store_be32(key, k);
		r = lsm_get(db, snapshot, 0, key, sizeof(key), &value);
		if (r < 0)
			return lsm_strerror(r);
		if (!slice_equal(slice_of(value.data, value.size), slice_of(expected, size)))
			return "a value is wrong";
	}
	return NULL;
}

const char *judge_store(struct lsm *db, uint64_t *steps)
{
	CLEANUP(freep) struct lsm_snapshot_info *list = NULL;
	const char *wrong = judge_moment(db, NULL, steps);
	size_t count = 0;

	assert_ok(lsm_snapshot_list(db, &list, &count));
	for (size_t i = 0; i < count && !wrong; i++) {
		struct lsm_snapshot *snapshot = NULL;
		uint64_t own;

		assert_int_equal(lsm_snapshot_open(db, list[i].name, &snapshot, NULL), 1);
		wrong = judge_moment(db, snapshot, &own);
		lsm_snapshot_release(snapshot);
		if (!wrong && own != strtoull(list[i].name + strlen("at-"), NULL, 10))
			wrong = "a snapshot is of another step";
	}
	return wrong;
}

const char *judge_files(const struct lsm_options *options)
{
	struct lsm_options keyless = *options;
	struct lsm_verify_result result;
	int r = lsm_verify(NULL, options, NULL, &result, NULL);

	if (r < 0)
		return lsm_strerror(r);
	if (result.errors + result.notes > 0 || !result.opens)
		return "it does not verify";
	if (!TAKE(keyless.key))
		return NULL;

	r = lsm_verify(NULL, &keyless, NULL, &result, NULL);
	return r < 0 || result.errors > 0 ? "it does not verify without its key" : NULL;
}

const char *judge_server(struct server *server, uint64_t *steps)
{
	SITE *site = site_new(server, NULL);
	int r = lsm_pull(site->client, NULL, &site->options, NULL, NULL, NULL);
	const char *wrong;

	*steps = 0;
	if (r < 0)
		return r == -ENOENT ? NULL : "the pull fails";

	site->options.create = false;
	site->options.read_only = true;
	wrong = judge_files(&site->options);
	if (wrong)
		return wrong;
	return site_open(site) < 0 ? "the pulled store does not open"
				   : judge_store(site->db, steps);
}

void expect_store(struct lsm *db, uint64_t steps)
{
	uint64_t found = 0;

	assert_string_equal(judge_store(db, &found) ?: "sound", "sound");
	assert_int_equal(found, steps);
}

void expect_server(struct server *server, uint64_t steps)
{
	uint64_t found = 0;

	assert_string_equal(judge_server(server, &found) ?: "sound", "sound");
	assert_int_equal(found, steps);
}

void expect_text(const struct lsm_error *error, const char *part)
{
	if (!strstr(error->message, part))
		fail_msg("\"%s\" is not in \"%s\"", part, error->message);
}

int read_all(struct lsm *db)
{
	struct lsm_iter *iter = NULL;
	int r;

	assert_ok(lsm_iter_new(db, 0, &(struct lsm_iter_options){ 0 }, &iter));
	for (r = lsm_iter_first(iter); r > 0 && (r = lsm_iter_load(iter)) >= 0;)
		r = lsm_iter_next(iter);
	lsm_iter_free(iter);
	return r;
}

struct search {
	const char *suffix;
	struct server_name found;
};

static int consider(void *context, const char *name)
{
	struct search *search = context;
	size_t size = strlen(name), suffix_size = strlen(search->suffix);

	if (size >= suffix_size && strcmp(name + size - suffix_size, search->suffix) == 0 &&
	    (!search->found.text[0] || strcmp(name, search->found.text) < 0))
		snprintf(search->found.text, sizeof(search->found.text), "%s", name);
	return 0;
}

struct server_name name_ending(struct lsm_storage *storage, const char *suffix)
{
	struct search search = { .suffix = suffix };

	assert_ok(storage_list(storage, consider, &search));
	return search.found;
}
