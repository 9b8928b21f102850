#include "env/rate_limiter.h"

#include "base/deadline.h"
#include "base/lock.h"

#include <errno.h>
#include <time.h>

/* How much of an idle spell may be spent later, which also makes up for oversleeping. */
#define BURST_NS (100 * NS_PER_MS)
/* Keeps the arithmetic in range, however absurd the rate. */
#define WAIT_MAX_NS (86400 * NS_PER_S)

struct rate_limiter {
	uint64_t bytes_per_s;
	mutex_t mutex;
	pthread_cond_t was_lifted;
	bool lifted GUARDED_BY(mutex);
	uint64_t
		paid_until_ns GUARDED_BY(mutex); /* when all the bytes so far are within the rate */
};

static uint64_t monotonic_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

UNSHARED int rate_limiter_new(uint64_t bytes_per_s, struct rate_limiter **ret)
{
	struct rate_limiter *limiter = calloc(1, sizeof(*limiter));

	if (!limiter)
		return -ENOMEM;

	limiter->bytes_per_s = bytes_per_s;
	limiter->lifted = bytes_per_s == 0;
	pthread_mutex_init(&limiter->mutex, NULL);
	cond_init_monotonic(&limiter->was_lifted);
	*ret = limiter;
	return 0;
}

void rate_limiter_free(struct rate_limiter *limiter)
{
	pthread_cond_destroy(&limiter->was_lifted);
	pthread_mutex_destroy(&limiter->mutex);
	free(limiter);
}

/* Charges the bytes, and returns the time at which they are within the rate. */
static struct timespec book(struct rate_limiter *limiter, uint64_t bytes) REQUIRES(limiter->mutex)
{
	double cost_ns = (double)bytes * (double)NS_PER_S / (double)limiter->bytes_per_s;
	uint64_t now_ns = monotonic_ns();

	if (limiter->paid_until_ns + BURST_NS < now_ns)
		limiter->paid_until_ns = now_ns - BURST_NS;
	limiter->paid_until_ns += (uint64_t)MIN(cost_ns, (double)WAIT_MAX_NS);

	return (struct timespec){
		.tv_sec = (time_t)(limiter->paid_until_ns / NS_PER_S),
		.tv_nsec = (long)(limiter->paid_until_ns % NS_PER_S),
	};
}

void rate_limiter_wait(struct rate_limiter *limiter, uint64_t bytes)
{
	struct timespec deadline;

	if (!limiter)
		return;

	WITH_MUTEX(&limiter->mutex);
	if (limiter->lifted)
		return;

	deadline = book(limiter, bytes);
	while (!limiter->lifted &&
	       pthread_cond_timedwait(&limiter->was_lifted, &limiter->mutex, &deadline) == 0)
		;
}

void rate_limiter_lift(struct rate_limiter *limiter)
{
	WITH_MUTEX(&limiter->mutex);
	limiter->lifted = true;
	pthread_cond_broadcast(&limiter->was_lifted);
}
