#include "workloads.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

/* A log keeps this share of all that is appended to it, and is trimmed this many times. */
#define LOG_KEPT_DIVISOR 2
#define LOG_TRIMS 64

static void expect_size(size_t found, size_t expected)
{
	if (found != expected)
		fail("read %zu bytes of values where %zu were expected", found, expected);
}

static uint64_t any_key(struct worker *worker)
{
	const struct job *job = worker->job;

	return job->zipfian ? draw_zipf(&worker->random, &job->popularity)
			    : draw_uniform(&worker->random, job->keys);
}

/* Every key once, and then any. */
static uint64_t key_to_fill(struct worker *worker, uint64_t number)
{
	const struct job *job = worker->job;

	if (number >= job->keys)
		return any_key(worker);
	return job->sequential ? number : shuffled(number, job->keys);
}

static void put(struct worker *worker, unsigned tree, uint64_t key_number, uint64_t step)
{
	struct key memory;
	struct slice key = key_present(&worker->job->data, &memory, key_number);
	struct slice value = value_pick(&worker->job->data, key_number, step);

	driver.put(worker->session, tree, key, value);
	worker->put_bytes += key.size + value.size;
}

static void get(const struct data *data, struct session *session, uint64_t key_number)
{
	struct key key;

	expect_size(driver.get(session, key_present(data, &key, key_number)),
		    values_size(data, key_number, 1));
}

static uint64_t step_put(struct worker *worker, uint64_t number)
{
	put(worker, 0, key_to_fill(worker, number), number);
	return 1;
}

static uint64_t step_batch(struct worker *worker, uint64_t number)
{
	const struct job *job = worker->job;
	struct slice keys[BATCH_MAX], values[BATCH_MAX];
	struct key memory[BATCH_MAX];

	for (uint64_t i = 0, step = number * job->batch; i < job->batch; i++, step++) {
		uint64_t key_number = key_to_fill(worker, step);

		keys[i] = key_present(&job->data, &memory[i], key_number);
		values[i] = value_pick(&job->data, key_number, step);
		worker->put_bytes += keys[i].size + values[i].size;
	}
	driver.put_batch(worker->session, keys, values, job->batch);
	return job->batch;
}

static uint64_t step_get(struct worker *worker, uint64_t number)
{
	get(&worker->job->data, worker->session, any_key(worker));
	return 1;
}

static uint64_t step_miss(struct worker *worker, uint64_t number)
{
	struct key memory;
	struct slice key = key_absent(&worker->job->data, &memory, any_key(worker));

	expect_size(driver.get(worker->session, key), 0);
	return 1;
}

static uint64_t step_mix(struct worker *worker, uint64_t number)
{
	if (draw_uniform(&worker->random, 100) >= worker->job->update_percent)
		return step_get(worker, number);

	put(worker, 0, any_key(worker), number);
	return 1;
}

static uint64_t step_multi_get(struct worker *worker, uint64_t number)
{
	const struct job *job = worker->job;
	struct key memory[BATCH_MAX];
	struct slice keys[BATCH_MAX];
	size_t bytes = 0, expected = 0;

	for (uint64_t i = 0; i < job->batch; i++) {
		uint64_t key_number = any_key(worker);

		keys[i] = key_present(&job->data, &memory[i], key_number);
		expected += values_size(&job->data, key_number, 1);
		if (!driver.multi_get)
			bytes += driver.get(worker->session, keys[i]);
	}
	if (driver.multi_get)
		bytes = driver.multi_get(worker->session, keys, job->batch);
	expect_size(bytes, expected);
	return job->batch;
}

static uint64_t step_scan(struct worker *worker, uint64_t number)
{
	const struct job *job = worker->job;
	uint64_t first = any_key(worker);
	struct key key;

	expect_size(driver.scan(worker->session, key_present(&job->data, &key, first), job->batch),
		    values_size(&job->data, first, MIN(job->batch, job->keys - first)));
	return 1;
}

/* Reads a key and writes it, again and again until that commits. */
static void update(struct worker *worker, uint64_t number)
{
	uint64_t key_number = any_key(worker);

	for (;; worker->conflicts++) {
		driver.begin(worker->session, true);
		get(&worker->job->data, worker->session, key_number);
		put(worker, 0, key_number, number);
		if (driver.commit(worker->session))
			return;
	}
}

static uint64_t step_transaction(struct worker *worker, uint64_t number)
{
	const struct job *job = worker->job;
	uint64_t percentile = draw_uniform(&worker->random, 100);

	if (percentile < job->update_percent) {
		update(worker, number);
		return 1;
	}

	driver.begin(worker->session, false);
	if (percentile < job->update_percent + job->scan_percent)
		step_scan(worker, number);
	else
		step_get(worker, number);
	if (!driver.commit(worker->session))
		fail("a transaction that only read met a conflict");
	return 1;
}

static uint64_t step_log(struct worker *worker, uint64_t number)
{
	const struct job *job = worker->job;
	unsigned tree = (unsigned)(number % job->settings.trees);
	uint64_t position = number / job->settings.trees, length = job->keys / job->settings.trees;
	uint64_t kept = length / LOG_KEPT_DIVISOR, stride = length / LOG_TRIMS + 1;
	struct key start, end;

	put(worker, tree, position, number);
	if (position > kept && (position - kept) % stride == 0)
		driver.delete_range(worker->session, tree,
				    key_present(&job->data, &start, position - kept - stride),
				    key_present(&job->data, &end, position - kept));
	return 1;
}

static void delete_gap(const struct data *data, struct session *session, uint64_t after)
{
	struct key start, end;

	driver.delete_range(session, 0, key_absent(data, &start, after),
			    key_present(data, &end, after + 1));
}

static uint64_t step_alternate(struct worker *worker, uint64_t number)
{
	delete_gap(&worker->job->data, worker->session, any_key(worker));
	return step_get(worker, number);
}

static uint64_t step_checkpoint(struct worker *worker, uint64_t number)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s-checkpoint-%" PRIu64, worker->job->settings.path, number);
	driver.checkpoint(worker->session, path);
	return 1;
}

static uint64_t step_count(struct worker *worker, uint64_t number)
{
	struct key key;

	return driver.scan(worker->session, key_present(&worker->job->data, &key, 0), INT32_MAX) /
	       worker->job->data.value_size;
}

static const struct workload workloads[] = {
	{ "put", step_put, .writes = true },
	{ "batch", step_batch, .writes = true },
	{ "get", step_get, .reads = true, .sampled = true },
	{ "miss", step_miss, .reads = true, .sampled = true },
	{ "mix", step_mix, .reads = true, .writes = true, .sampled = true },
	{ "multi-get", step_multi_get, .reads = true },
	{ "scan", step_scan, .reads = true },
	{ "transaction", step_transaction, .reads = true, .writes = true, .sampled = true },
	{ "log", step_log, .writes = true },
	{ "alternate", step_alternate, .reads = true, .writes = true },
	{ "checkpoint", step_checkpoint, .writes = false },
	{ "count", step_count, .reads = true },
};

const struct workload *workload_find(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(workloads); i++)
		if (strcmp(workloads[i].name, name) == 0)
			return &workloads[i];
	return NULL;
}

void workload_prepare(const struct job *job, struct store *store, struct session *session)
{
	for (uint64_t i = 0; i < job->tombstones; i++)
		delete_gap(&job->data, session,
			   shuffled(i, job->tombstones) * job->keys / job->tombstones);
	if (job->flush_first)
		driver.flush(store);

	/* By gets, since a scan leaves out the filters and some caches resist it. */
	for (uint64_t i = 0; job->warm && i < job->keys;
	     i += BLOCK_SIZE / 4 / job->data.value_size + 1)
		get(&job->data, session, i);
}
