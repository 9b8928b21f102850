/*
 * The threads that read and handle requests. One is added whenever none is left
 * reading. The kernel hands requests to its readers in turn, so surplus threads
 * are parked: the few that stay keep their stacks and buffers in the CPU's caches.
 * For a lone, busy caller only one stays; see solo.h.
 */
#include "session/internal.h"

#include "base/lock.h"
#include "session/timings.h"

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#define WORKERS_MAX 16 /* beside those in a long wait */
#define WAITERS_MAX 240
#define READERS_MAX 4

#define WAKE_SIGNAL SIGUSR2

/* A worker's memory is its scratch, then this room for a request's headers, then its data. */
#define HEADROOM ((size_t)8192)
#define MEMORY_SIZE (SESSION_IO_MAX + HEADROOM + SESSION_IO_MAX + HEADROOM)
#define WRITE_HEADERS_SIZE 80

struct worker {
	struct session *session;
	struct list in_workers, in_parked;
	pthread_t thread;
	sem_t unparked;
	atomic_bool reading;
	uint8_t *memory;
	struct timings timings;
};

static _Thread_local struct worker *this_worker;

void *session_scratch(void)
{
	return this_worker->memory;
}

static struct worker *worker_new(struct session *session)
{
	struct worker *worker = calloc(1, sizeof(*worker));

	if (!worker)
		return NULL;

	worker->memory =
		mmap(NULL, MEMORY_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (worker->memory == MAP_FAILED) {
		free(worker);
		return NULL;
	}
	worker->session = session;
	sem_init(&worker->unparked, 0, 0);
	return worker;
}

static void worker_free(struct worker *worker)
{
	sem_destroy(&worker->unparked);
	munmap(worker->memory, MEMORY_SIZE);
	free(worker);
}

DEFINE_CLEANUP(struct worker, worker_free)

/* Returns 1 with a request, 0 if the pool is stopping, or -errno. */
static int receive(struct worker *worker, struct fuse_buf *request)
{
	struct session *session = worker->session;
	/* Placed so that the data of a write starts on a page. */
	uint8_t *at = worker->memory + SESSION_IO_MAX + HEADROOM - WRITE_HEADERS_SIZE;
	ssize_t size;

	do {
		if (atomic_load(&session->pool.stopping))
			return 0;

		atomic_store_explicit(&worker->reading, true, memory_order_relaxed);
		size = read(session->connection, at, SESSION_IO_MAX + HEADROOM);
		atomic_store_explicit(&worker->reading, false, memory_order_relaxed);
		/* ENOENT: the request was withdrawn. */
	} while (size < 0 && (errno == EINTR || errno == EAGAIN || errno == ENOENT));

	if (size <= 0)
		return size < 0 ? -errno : -EIO;

	*request = (struct fuse_buf){ .mem = at, .size = (size_t)size };
	return 1;
}

static void handle(struct session *session, const struct fuse_buf *request)
{
	compat_translate(session, request->mem);
	fuse_session_process_buf(session->fuse, request);
}

static void *worker_main(void *argument);

/* Adds a reader if the limits allow. The caller holds the lock. */
static int recruit(struct session *session)
{
	struct pool *pool = &session->pool;
	struct worker *worker;
	int r;

	if (atomic_load(&pool->stopping))
		return -EAGAIN;

	if (!list_empty(&pool->parked)) {
		worker = container_of(pool->parked.prev, struct worker, in_parked);
		list_remove(&worker->in_parked);
		atomic_fetch_add(&pool->readers, 1);
		sem_post(&worker->unparked);
		return 0;
	}
	if (pool->count >= WORKERS_MAX + MIN(pool->waiting, WAITERS_MAX))
		return -EAGAIN;

	worker = worker_new(session);
	if (!worker)
		return -ENOMEM;

	atomic_fetch_add(&pool->readers, 1);
	r = -pthread_create(&worker->thread, NULL, worker_main, worker);
	if (r < 0) {
		atomic_fetch_sub(&pool->readers, 1);
		worker_free(worker);
		return r;
	}
	list_append(&pool->workers, &worker->in_workers);
	pool->count++;
	return 0;
}

/* Returns when the worker is to read again, counted among the readers; true if that is at once. */
static bool rejoin(struct worker *worker, unsigned readers_max)
{
	struct pool *pool = &worker->session->pool;
	bool park = false;

	if (atomic_load(&pool->readers) >= readers_max) {
		WITH_MUTEX(&pool->lock);

		/* Checked again under the lock, which the last reader takes to recruit. */
		park = atomic_load(&pool->readers) >= readers_max && !atomic_load(&pool->stopping);
		if (park)
			list_append(&pool->parked, &worker->in_parked);
	}
	if (park)
		TEMP_FAILURE_RETRY(sem_wait(&worker->unparked));
	else
		atomic_fetch_add(&pool->readers, 1);
	return !park;
}

static void leave_readers(struct session *session, bool alone)
{
	struct pool *pool = &session->pool;

	if (atomic_fetch_sub(&pool->readers, 1) > 1)
		return;

	if (alone) {
		solo_watch(&pool->solo);
	} else {
		WITH_MUTEX(&pool->lock);

		/* If that fails, the next request waits for a thread to finish. */
		recruit(session);
	}
}

static void relieve_solo(void *context)
{
	struct session *session = context;
	WITH_MUTEX(&session->pool.lock);

	if (atomic_load(&session->pool.readers) == 0)
		recruit(session);
}

static void report_end(struct session *session, int error)
{
	WITH_MUTEX(&session->pool.lock);

	if (error == -ENODEV)
		session->pool.unmounted = true;
	else
		session->pool.error = error;
	eventfd_write(session->ended, 1);
}

static void *worker_main(void *argument)
{
	struct worker *worker = argument;
	struct session *session = worker->session;
	struct fuse_buf request = { 0 };
	int r;

	this_worker = worker;
	pthread_setname_np(pthread_self(), "fuse");
	while ((r = receive(worker, &request)) > 0) {
		struct stopwatch stopwatch = timings_start(request.mem);
		bool alone = solo_admit(&session->pool.solo, request.mem);

		leave_readers(session, alone);
		handle(session, &request);
		timings_stop(&worker->timings, stopwatch);
		if (rejoin(worker, alone ? 1 : READERS_MAX) && alone)
			solo_poll(&session->pool.solo, session->connection, request.mem);
	}
	if (r < 0)
		report_end(session, r);
	return NULL;
}

void session_wait_begin(fuse_req_t req)
{
	struct session *session = fuse_req_userdata(req);
	WITH_MUTEX(&session->pool.lock);

	session->pool.waiting++;
	if (atomic_load(&session->pool.readers) == 0)
		recruit(session);
}

void session_wait_end(fuse_req_t req)
{
	struct session *session = fuse_req_userdata(req);
	WITH_MUTEX(&session->pool.lock);

	session->pool.waiting--;
}

/* Admits the caller only while some thread is left that will not wait for writes itself. */
static bool drop_begin(struct session *session)
{
	struct pool *pool = &session->pool;
	WITH_MUTEX(&pool->lock);

	if (pool->draining || pool->dropping + 1 >= pool->count)
		return false;

	pool->dropping++;
	return true;
}

static void drop_end(struct pool *pool)
{
	WITH_MUTEX(&pool->lock);

	pool->dropping--;
	pthread_cond_signal(&pool->changed);
}

int session_drop_pages(fuse_req_t req, fuse_ino_t ino, off_t offset, off_t size)
{
	struct session *session = fuse_req_userdata(req);
	int r = -EAGAIN;

	session_wait_begin(req);
	if (drop_begin(session)) {
		r = fuse_lowlevel_notify_inval_inode(session->fuse, ino, offset, size);
		drop_end(&session->pool);
	}
	session_wait_end(req);
	return r == -ENOENT ? 0 : r;
}

int session_drop_entry(fuse_req_t req, fuse_ino_t parent, const char *name)
{
	struct session *session = fuse_req_userdata(req);
	int r = -EAGAIN;

	session_wait_begin(req);
	if (drop_begin(session)) {
		r = fuse_lowlevel_notify_inval_entry(session->fuse, parent, name, strlen(name));
		drop_end(&session->pool);
	}
	session_wait_end(req);

	/* Where the kernel did not know the name, it has kept the listing and the attributes. */
	return r < 0 && r != -ENOENT ? r : session_drop_pages(req, parent, 0, 0);
}

bool session_cancelled(fuse_req_t req)
{
	const struct session *session = fuse_req_userdata(req);

	return atomic_load(&session->pool.stopping) || fuse_req_interrupted(req);
}

size_t session_tallies(fuse_req_t req, struct session_tally ret[SESSION_OPCODES])
{
	struct session *session = fuse_req_userdata(req);
	WITH_MUTEX(&session->pool.lock);
	struct timings sum = { 0 };

	/* While the pool stops, its workers are freed without the lock. */
	if (atomic_load(&session->pool.stopping))
		return 0;

	list_for_each(node, &session->pool.workers)
		timings_add(&sum, &container_of(node, struct worker, in_workers)->timings);
	return timings_summarize(&sum, ret);
}

void pool_init(struct pool *pool)
{
	pthread_mutex_init(&pool->lock, NULL);
	pthread_cond_init(&pool->changed, NULL);
	list_init(&pool->workers);
	list_init(&pool->parked);
}

static void interrupt_read(int signal)
{
}

int pool_start(struct session *session)
{
	CLEANUP(worker_freep) struct worker *first = worker_new(session);
	struct sigaction action = { .sa_handler = interrupt_read };
	struct fuse_buf request = { 0 };
	sigset_t wake;
	int r;

	if (!first)
		return -ENOMEM;

	sigaction(WAKE_SIGNAL, &action, NULL);
	sigemptyset(&wake);
	sigaddset(&wake, WAKE_SIGNAL);
	pthread_sigmask(SIG_UNBLOCK, &wake, NULL);

	r = receive(first, &request);
	if (r <= 0)
		return r < 0 ? r : -ECANCELED;

	handle(session, &request);
	if (!session->initialized || fuse_session_exited(session->fuse))
		return -EPROTO;

	r = session->polls ? solo_start(&session->pool.solo, relieve_solo, session) : 0;
	if (r < 0)
		return r;

	WITH_MUTEX(&session->pool.lock);
	return recruit(session);
}

static void begin_stop(struct pool *pool)
{
	WITH_MUTEX(&pool->lock);

	/* A thread that is dropping pages returns only if others still serve their writes. */
	pool->draining = true;
	while (pool->dropping > 0)
		pthread_cond_wait(&pool->changed, &pool->lock);

	atomic_store(&pool->stopping, true);
	list_for_each(node, &pool->parked)
		sem_post(&container_of(node, struct worker, in_parked)->unparked);
}

void pool_stop(struct pool *pool)
{
	begin_stop(pool);

	while (!list_empty(&pool->workers)) {
		struct worker *worker = container_of(pool->workers.next, struct worker, in_workers);

		/* A signal that comes just before the read is missed, so it is repeated. */
		while (pthread_tryjoin_np(worker->thread, NULL) == EBUSY) {
			if (atomic_load(&worker->reading))
				pthread_kill(worker->thread, WAKE_SIGNAL);
			usleep(200);
		}
		list_remove(&worker->in_workers);
		worker_free(worker);
	}
	solo_stop(&pool->solo);
}
