/* The host's clocks. The engine's timers go by the one in its options instead. */
#pragma once

#include "base/macros.h"

#include <time.h>

static inline uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}
