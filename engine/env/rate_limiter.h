/* Spreads the writes of background work over time. */
#pragma once

#include "base/macros.h"

#include <stdbool.h>

/* Shared by the writers that it slows down. Thread-safe. */
struct rate_limiter;

MUST_CHECK int rate_limiter_new(uint64_t bytes_per_s, struct rate_limiter **ret);
void rate_limiter_free(struct rate_limiter *limiter);
/* Sleeps until `bytes` more are within the rate. NULL never sleeps. */
void rate_limiter_wait(struct rate_limiter *limiter, uint64_t bytes);
/* Another rate, or 0 for any. It wakes every sleeper, and forgets what they owed. */
void rate_limiter_set(struct rate_limiter *limiter, uint64_t bytes_per_s);
/* Wakes every sleeper, and lifts the limit for good. */
void rate_limiter_lift(struct rate_limiter *limiter);
