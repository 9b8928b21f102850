#include "run.h"

#include "base/histogram.h"
#include "measure.h"

#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

#define SAMPLE_INTERVAL 8
/* A call that takes longer counts as stalled. */
#define STALL_NS NS_PER_MS
#define WATCH_INTERVAL_MS 10

struct run {
	const struct job *job;
	struct store *store;
	pthread_barrier_t start;
	atomic_bool finished;
	uint64_t level0_peak, bulk_puts;
};

struct thread {
	pthread_t id;
	struct run *run;
	struct worker worker;
	uint64_t first_step, operations, stalled_ns;
	struct histogram latencies;
};

static void note_latency(struct thread *thread, uint64_t ns)
{
	histogram_add_exclusive(&thread->latencies, ns);
	if (ns > STALL_NS)
		thread->stalled_ns += ns;
}

static void *work(void *argument)
{
	struct thread *thread = argument;
	const struct job *job = thread->run->job;
	uint64_t untimed = job->workload->sampled ? SAMPLE_INTERVAL - 1 : 0;
	uint64_t deadline_ns, before_ns, after_ns = 0;

	pthread_barrier_wait(&thread->run->start);
	before_ns = now_ns();
	deadline_ns = job->limit_ms > 0 ? before_ns + job->limit_ms * NS_PER_MS : UINT64_MAX;

	for (uint64_t step = thread->first_step, done = 0;
	     step < job->steps && after_ns < deadline_ns; step += job->settings.threads, done++) {
		bool timed = (done & untimed) == 0;

		if (timed && untimed > 0)
			before_ns = now_ns();
		thread->operations += job->workload->step(&thread->worker, step);
		if (timed) {
			after_ns = now_ns();
			note_latency(thread, after_ns - before_ns);
			before_ns = after_ns;
		}
	}
	return NULL;
}

static void *write_in_bulk(void *argument)
{
	struct run *run = argument;
	struct worker worker = { run->job, .session = driver.attach(run->store, DURABILITY_WRITE) };
	const struct workload *put = workload_find("put");

	while (!atomic_load(&run->finished))
		run->bulk_puts += put->step(&worker, run->job->keys + run->bulk_puts);
	driver.detach(worker.session);
	return NULL;
}

static void *watch_level0(void *argument)
{
	struct run *run = argument;

	while (!atomic_load(&run->finished)) {
		uint64_t tables = driver.level0_tables(run->store);

		run->level0_peak = MAX(run->level0_peak, tables);
		sleep_ms(WATCH_INTERVAL_MS);
	}
	return NULL;
}

static pthread_t start_thread(void *(*function)(void *), void *argument)
{
	pthread_t id;
	int r = pthread_create(&id, NULL, function, argument);

	if (r != 0)
		fail("starting a thread: %s", strerror(r));
	return id;
}

static void print(const char *name, uint64_t value)
{
	printf("%s %" PRIu64 "\n", name, value);
}

static struct thread *start_workers(struct run *run)
{
	const struct job *job = run->job;
	struct thread *threads = allocate(job->settings.threads * sizeof(*threads));

	pthread_barrier_init(&run->start, NULL, (unsigned)job->settings.threads + 1);
	for (uint64_t i = 0; i < job->settings.threads; i++) {
		threads[i].run = run;
		threads[i].first_step = i;
		threads[i].worker = (struct worker){
			.job = job,
			.session = driver.attach(run->store, (enum durability)job->durability),
			.random = i + 1,
		};
		threads[i].id = start_thread(work, &threads[i]);
	}
	return threads;
}

/* Leaves the sums in the first thread. */
static void join_workers(struct thread *threads, uint64_t count)
{
	pthread_join(threads->id, NULL);
	for (uint64_t i = 1; i < count; i++) {
		pthread_join(threads[i].id, NULL);
		threads->operations += threads[i].operations;
		threads->worker.conflicts += threads[i].worker.conflicts;
		threads->worker.put_bytes += threads[i].worker.put_bytes;
		threads->stalled_ns += threads[i].stalled_ns;
		histogram_merge(&threads->latencies, &threads[i].latencies);
	}
}

static void report_workers(const struct thread *sums)
{
	uint64_t timed = histogram_count(&sums->latencies);

	print("put_bytes", sums->worker.put_bytes);
	print("operations", sums->operations);
	print("conflicts", sums->worker.conflicts);
	print("p99_ns", histogram_rank_limit_ns(&sums->latencies, timed - timed / 100));
	print("p999_ns", histogram_rank_limit_ns(&sums->latencies, timed - timed / 1000));
	print("stalled_ns", sums->stalled_ns);
}

/* Returns the usage at its start. */
static struct usage run_timed(struct run *run, struct session *session)
{
	const struct job *job = run->job;
	struct thread *threads = start_workers(run);
	pthread_t helpers[2];
	size_t helper_count = 0;
	struct usage before;

	if (job->bulk_writer)
		helpers[helper_count++] = start_thread(write_in_bulk, run);
	if (job->settings.statistics && driver.level0_tables)
		helpers[helper_count++] = start_thread(watch_level0, run);

	before = usage_now();
	pthread_barrier_wait(&run->start);
	join_workers(threads, job->settings.threads);
	atomic_store(&run->finished, true);
	if (job->workload->writes && !job->kill)
		driver.sync(session);
	print("time_ns", now_ns() - before.time_ns);

	report_workers(threads);
	if (job->kill) {
		fflush(stdout);
		raise(SIGKILL);
	}

	while (helper_count > 0)
		pthread_join(helpers[--helper_count], NULL);
	for (uint64_t i = 0; i < job->settings.threads; i++)
		driver.detach(threads[i].worker.session);
	pthread_barrier_destroy(&run->start);
	free(threads);
	return before;
}

void run_job(const struct job *job)
{
	struct run run = { .job = job, .store = driver.open(&job->settings) };
	struct session *session = driver.attach(run.store, DURABILITY_WRITE);
	struct usage before, after;
	uint64_t start_ns;

	workload_prepare(job, run.store, session);
	before = run_timed(&run, session);
	driver.detach(session);

	start_ns = now_ns();
	if (job->compact && driver.compact)
		driver.compact(run.store);
	if (job->drain && driver.drain)
		driver.drain(run.store);
	after = usage_now();

	print("drain_ns", after.time_ns - start_ns);
	print("cpu_ns", after.cpu_ns - before.cpu_ns);
	print("written_bytes", after.written_bytes - before.written_bytes);
	print("read_bytes", after.read_bytes - before.read_bytes);
	print("peak_memory_bytes", after.peak_memory_bytes);
	if (job->bulk_writer)
		print("bulk_puts", run.bulk_puts);
	if (job->settings.statistics && driver.level0_tables)
		print("level0_peak", run.level0_peak);
	if (job->settings.statistics && driver.compaction_bytes)
		print("compaction_bytes", driver.compaction_bytes(run.store));
	driver.close(run.store);
}
