#include "env/rate_limiter.h"

#include "base/clock.h"
#include "base/deadline.h"
#include "base/lock.h"

#include <errno.h>
#include <time.h>

/* How much of an idle spell may be spent later, which also makes up for oversleeping. */
#define BURST_NS (100 * NS_PER_MS)
/* Keeps the arithmetic in range, however absurd the rate. */
#define WAIT_MAX_NS (86400 * NS_PER_S)

struct rate_limiter {
	mutex_t mutex;
	pthread_cond_t changed;
	uint64_t bytes_per_s GUARDED_BY(mutex); /* 0 for any */
	bool lifted GUARDED_BY(mutex);
	uint64_t
		paid_until_ns GUARDED_BY(mutex); /* when all the bytes so far are within the rate */
};

UNSHARED int rate_limiter_new(uint64_t bytes_per_s, struct rate_limiter **ret)
{
	struct rate_limiter *limiter = calloc(1, sizeof(*limiter));

	if (!limiter)
		return -ENOMEM;

	limiter->bytes_per_s = bytes_per_s;
	pthread_mutex_init(&limiter->mutex, NULL);
	cond_init_monotonic(&limiter->changed);
	*ret = limiter;
	return 0;
}

void rate_limiter_free(struct rate_limiter *limiter)
{
	pthread_cond_destroy(&limiter->changed);
	pthread_mutex_destroy(&limiter->mutex);
	free(limiter);
}

/* Charges the bytes, and returns the time at which they are within the rate. */
static struct timespec book(struct rate_limiter *limiter, uint64_t bytes) REQUIRES(limiter->mutex)
{
	double cost_ns = (double)bytes * (double)NS_PER_S / (double)limiter->bytes_per_s;
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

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
	uint64_t rate;

	if (!limiter)
		return;

	WITH_MUTEX(&limiter->mutex);
	rate = limiter->bytes_per_s;
	if (limiter->lifted || rate == 0)
		return;

	deadline = book(limiter, bytes);
	while (!limiter->lifted && limiter->bytes_per_s == rate &&
	       pthread_cond_timedwait(&limiter->changed, &limiter->mutex, &deadline) == 0)
		;
}

void rate_limiter_set(struct rate_limiter *limiter, uint64_t bytes_per_s)
{
	WITH_MUTEX(&limiter->mutex);
	if (bytes_per_s == limiter->bytes_per_s)
		return;

	limiter->bytes_per_s = bytes_per_s;
	limiter->paid_until_ns = 0;
	pthread_cond_broadcast(&limiter->changed);
}

void rate_limiter_lift(struct rate_limiter *limiter)
{
	WITH_MUTEX(&limiter->mutex);
	limiter->lifted = true;
	pthread_cond_broadcast(&limiter->changed);
}
