/* The operations that can be timed. Each checks what it reads, and fails if that is wrong. */
#pragma once

#include "data.h"
#include "driver.h"

#define BATCH_MAX 1024

/* One run of one workload. */
struct job {
	struct settings settings;
	const struct workload *workload;
	struct data data;
	struct zipf popularity;

	uint64_t keys;
	uint64_t steps, limit_ms; /* it ends at the first of these; 0 for no time limit */
	uint64_t batch;           /* keys in a batch, a multi-get or a scan */
	uint64_t durability;
	uint64_t update_percent, scan_percent;
	uint64_t tombstones;  /* range deletes to write first; they cover no present key */
	uint64_t flush_first; /* after those */
	uint64_t sequential, compressible, realistic, zipfian;

	uint64_t warm;        /* read every block first */
	uint64_t bulk_writer; /* an untimed thread overwrites keys meanwhile */
	uint64_t drain, compact, kill;
};

struct worker {
	const struct job *job;
	struct session *session;
	uint64_t random;
	uint64_t conflicts;
	uint64_t put_bytes; /* of keys and values */
};

struct workload {
	const char *name;
	/* Returns how many operations it counts as. No two steps of a job have one number. */
	uint64_t (*step)(struct worker *worker, uint64_t number);
	bool reads, writes;
	/* It is so short that reading the clock each time would show in the rate. */
	bool sampled;
};

/* NULL if there is none. */
const struct workload *workload_find(const char *name);

/* Does what the job wants done before the clock starts. */
void workload_prepare(const struct job *job, struct store *store, struct session *session);
