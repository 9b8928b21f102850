#include "session/solo.h"

#include "base/clock.h"
#include "session/wire.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#define STREAK_MIN 16
#define BACK_OFF_REQUESTS 256
#define MISSES_MAX 8
#define SMALL_SIZE_MAX (16 * KIB)
#define POLL_NS (50 * UINT64_C(1000))
#define WATCH_US 2000

/* The kernel sends these by itself, and nobody waits for them. */
static bool is_forget(struct fuse_in_header header)
{
	return header.opcode == FUSE_FORGET || header.opcode == FUSE_BATCH_FORGET;
}

static bool is_small(struct fuse_in_header header, const uint8_t *request)
{
	uint32_t size = header.len;

	if (header.opcode == FUSE_READ)
		memcpy(&size, request + sizeof(header) + offsetof(struct fuse_read_in, size),
		       sizeof(size));
	return size <= SMALL_SIZE_MAX;
}

static void set_streak(struct solo *solo, int streak)
{
	atomic_store_explicit(&solo->streak, streak, memory_order_relaxed);
}

bool solo_admit(struct solo *solo, const uint8_t *request)
{
	struct fuse_in_header header = header_of(request);
	int streak = atomic_load_explicit(&solo->streak, memory_order_relaxed);

	if (!solo->stuck)
		return false;
	if (is_forget(header))
		return streak == STREAK_MIN;

	if (header.pid != atomic_load_explicit(&solo->caller, memory_order_relaxed) ||
	    !is_small(header, request)) {
		atomic_store_explicit(&solo->caller, header.pid, memory_order_relaxed);
		set_streak(solo, MIN(streak, 0));
		return false;
	}
	if (streak < STREAK_MIN)
		set_streak(solo, streak + 1);
	return streak == STREAK_MIN;
}

static bool has_request(int connection)
{
	return poll(&(struct pollfd){ .fd = connection, .events = POLLIN }, 1, 0) != 0;
}

/* Whether the request came while this waited. */
static bool await_request(int connection)
{
	uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + POLL_NS;

	while (clock_ns(CLOCK_MONOTONIC) < deadline_ns)
		if (has_request(connection))
			return true;
	return false;
}

/*
 * A request that is there at once is a miss too: the caller keeps several in
 * flight, which more threads serve better, or it shares this thread's processor.
 */
void solo_poll(struct solo *solo, int connection, const uint8_t *handled)
{
	unsigned misses = atomic_load_explicit(&solo->misses, memory_order_relaxed);

	if (!has_request(connection))
		misses = await_request(connection) ? 0 : misses + 1;
	else if (!is_forget(header_of(handled)))
		misses++;

	if (misses >= MISSES_MAX)
		set_streak(solo, -BACK_OFF_REQUESTS);
	atomic_store_explicit(&solo->misses, misses % MISSES_MAX, memory_order_relaxed);
}

void solo_watch(struct solo *solo)
{
	atomic_fetch_add(&solo->beats, 1);
	if (!atomic_load(&solo->watching) && !atomic_exchange(&solo->watching, true))
		sem_post(&solo->woken);
}

static void *watch(void *argument)
{
	struct solo *solo = argument;

	pthread_setname_np(pthread_self(), "watchdog");
	while (TEMP_FAILURE_RETRY(sem_wait(&solo->woken)) == 0 && !atomic_load(&solo->stopping)) {
		unsigned beats;

		do {
			beats = atomic_load(&solo->beats);
			usleep(WATCH_US);
		} while (atomic_load(&solo->beats) != beats);

		/* In this order, a request that begins now is either seen or wakes this again. */
		atomic_store(&solo->watching, false);
		solo->stuck(solo->context);
	}
	return NULL;
}

int solo_start(struct solo *solo, void (*stuck)(void *context), void *context)
{
	int r;

	sem_init(&solo->woken, 0, 0);
	solo->stuck = stuck;
	solo->context = context;
	r = -pthread_create(&solo->watchdog, NULL, watch, solo);
	if (r < 0)
		solo->stuck = NULL;
	return r;
}

void solo_stop(struct solo *solo)
{
	if (!solo->stuck)
		return;

	atomic_store(&solo->stopping, true);
	sem_post(&solo->woken);
	pthread_join(solo->watchdog, NULL);
	sem_destroy(&solo->woken);
	solo->stuck = NULL;
}
