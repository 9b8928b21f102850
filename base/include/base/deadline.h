/* Timed waits by the monotonic clock. */
#pragma once

#include "base/macros.h"

#include <pthread.h>
#include <time.h>

static inline struct timespec real_time_after(uint64_t delay_ns)
{
	struct timespec at;

	clock_gettime(CLOCK_MONOTONIC, &at);
	delay_ns += (uint64_t)at.tv_nsec;
	at.tv_sec += (time_t)(delay_ns / NS_PER_S);
	at.tv_nsec = (long)(delay_ns % NS_PER_S);
	return at;
}

/* For a condition whose timed waits end at a real_time_after(). */
static inline void cond_init_monotonic(pthread_cond_t *condition)
{
	pthread_condattr_t monotonic;

	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(condition, &monotonic);
	pthread_condattr_destroy(&monotonic);
}
