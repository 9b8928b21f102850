/* What every part of an open store shares: its files, its clock, its voice and its fate. */
#pragma once

#include "cache/cache.h"
#include "file/store_file.h"
#include "stats/histogram.h"

#include <stdatomic.h>

struct context {
	struct lsm_storage *storage;
	struct space *space;
	struct file_set *files;
	struct cache *cache;
	struct file_id store;

	struct lsm_environment environment;
	void (*on_event)(void *context, const struct lsm_event *event);
	void *event_context;
	struct histogram *latencies; /* by enum lsm_latency_kind, or NULL */

	atomic_int failure;
};

uint64_t context_now_ns(const struct context *context);
uint64_t context_realtime_ns(const struct context *context);
MUST_CHECK int context_new_id(const struct context *context, struct file_id *ret);

/* The header of a new file, with a fresh id. */
MUST_CHECK int context_new_header(const struct context *context, enum file_kind kind,
				  uint64_t number, struct file_header *ret);

void context_note_latency(const struct context *context, enum lsm_latency_kind kind,
			  uint64_t duration_ns);
void context_event(const struct context *context, const struct lsm_event *event);
void context_warn(const struct context *context, const char *format, ...) PRINTF_LIKE(2, 3);

/* 0, or the error that ended writing. */
static inline int context_failure(const struct context *context)
{
	return atomic_load_explicit(&context->failure, memory_order_acquire);
}

/*
 * Ends all writing, because `what` failed with `error` and left the storage in
 * an unknown state. Returns the error that sticks, which is never -ENOSPC or
 * -EAGAIN: those tell callers that nothing changed and that they may try again.
 */
int context_fail(struct context *context, int error, const char *what);

/* Syncs the directory. A failure sticks. */
MUST_CHECK int context_sync_directory(struct context *context);

/* Fills `error`, which may be NULL, and returns `code`. */
int error_set(struct lsm_error *error, int code, const char *format, ...) PRINTF_LIKE(3, 4);

/* Words the -EPROTONOSUPPORT that reading the header of the file `name` gave, and returns it. */
int error_unknown_format(struct lsm_error *error, const char *name,
			 const struct file_header *header);
