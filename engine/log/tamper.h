/*
 * Notices a segment that another program has cut short, or deleted after its seal. The host goes
 * on syncing such a file, but no replay would get past it. Its batches are still in memtables, so
 * a flush saves all but its large values. Thread-safe.
 */
#pragma once

#include "log/log.h"

/* The last segment that a sync has found so, or 0. It takes no lock. */
uint64_t log_tampered_segment(const struct log *log);

/* Whether, since the last call, a sync has come too late for large values that it was to cover. */
bool log_take_lost_values(struct log *log);
