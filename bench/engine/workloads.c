#include "workloads.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

/* A log keeps this share of all that is appended to it, and is trimmed this many times. */
#define LOG_KEPT_DIVISOR 2
#define LOG_TRIMS 64

static void expect_values(const struct job *job, size_t bytes, uint64_t count)
{
	if (bytes != count * job->values.size)
		fail("read %zu bytes where %" PRIu64 " values were expected", bytes, count);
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

static uint64_t step_put(struct worker *worker, uint64_t number)
{
	struct key key;

	driver.put(worker->session, 0, key_present(&key, key_to_fill(worker, number)),
		   values_pick(&worker->job->values, number));
	return 1;
}

static uint64_t step_batch(struct worker *worker, uint64_t number)
{
	const struct job *job = worker->job;
	struct slice keys[BATCH_MAX], values[BATCH_MAX];
	struct key memory[BATCH_MAX];

	for (uint64_t i = 0, put = number * job->batch; i < job->batch; i++, put++) {
		keys[i] = key_present(&memory[i], key_to_fill(worker, put));
		values[i] = values_pick(&job->values, put);
	}
	driver.put_batch(worker->session, keys, values, job->batch);
	return job->batch;
}

static uint64_t step_get(struct worker *worker, uint64_t number)
{
	struct key key;

	expect_values(worker->job, driver.get(worker->session, key_present(&key, any_key(worker))),
		      1);
	return 1;
}

static uint64_t step_miss(struct worker *worker, uint64_t number)
{
	struct key key;

	expect_values(worker->job, driver.get(worker->session, key_absent(&key, any_key(worker))),
		      0);
	return 1;
}

static uint64_t step_multi_get(struct worker *worker, uint64_t number)
{
	const struct job *job = worker->job;
	struct key memory[BATCH_MAX];
	struct slice keys[BATCH_MAX];
	size_t bytes = 0;

	for (uint64_t i = 0; i < job->batch; i++) {
		keys[i] = key_present(&memory[i], any_key(worker));
		if (!driver.multi_get)
			bytes += driver.get(worker->session, keys[i]);
	}
	if (driver.multi_get)
		bytes = driver.multi_get(worker->session, keys, job->batch);
	expect_values(job, bytes, job->batch);
	return job->batch;
}

static uint64_t step_scan(struct worker *worker, uint64_t number)
{
	const struct job *job = worker->job;
	uint64_t first = any_key(worker);
	struct key key;

	expect_values(job, driver.scan(worker->session, key_present(&key, first), job->batch),
		      MIN(job->batch, job->keys - first));
	return 1;
}

/* Reads a key and writes it, again and again until that commits. */
static void update(struct worker *worker, uint64_t number)
{
	struct key memory;
	struct slice key = key_present(&memory, any_key(worker));

	for (;; worker->conflicts++) {
		driver.begin(worker->session, true);
		expect_values(worker->job, driver.get(worker->session, key), 1);
		driver.put(worker->session, 0, key, values_pick(&worker->job->values, number));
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

	driver.put(worker->session, tree, key_present(&end, position),
		   values_pick(&job->values, number));
	if (position > kept && (position - kept) % stride == 0)
		driver.delete_range(worker->session, tree,
				    key_present(&start, position - kept - stride),
				    key_present(&end, position - kept));
	return 1;
}

static void delete_gap(struct session *session, uint64_t after)
{
	struct key start, end;

	driver.delete_range(session, 0, key_absent(&start, after), key_present(&end, after + 1));
}

static uint64_t step_alternate(struct worker *worker, uint64_t number)
{
	delete_gap(worker->session, any_key(worker));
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

	return driver.scan(worker->session, key_present(&key, 0), INT32_MAX) /
	       worker->job->values.size;
}

static const struct workload workloads[] = {
	{ "put", step_put, .writes = true },
	{ "batch", step_batch, .writes = true },
	{ "get", step_get, .sampled = true },
	{ "miss", step_miss, .sampled = true },
	{ "multi-get", step_multi_get, .writes = false },
	{ "scan", step_scan, .writes = false },
	{ "transaction", step_transaction, .writes = true, .sampled = true },
	{ "log", step_log, .writes = true },
	{ "alternate", step_alternate, .writes = true },
	{ "checkpoint", step_checkpoint, .writes = false },
	{ "count", step_count, .writes = false },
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
	struct key key;

	for (uint64_t i = 0; i < job->tombstones; i++)
		delete_gap(session, shuffled(i, job->tombstones) * job->keys / job->tombstones);
	if (job->flush_first)
		driver.flush(store);

	/* By gets, since a scan leaves out the filters and some caches resist it. */
	for (uint64_t i = 0; job->warm && i < job->keys; i += BLOCK_SIZE / 4 / job->values.size + 1)
		expect_values(job, driver.get(session, key_present(&key, i)), 1);
}
