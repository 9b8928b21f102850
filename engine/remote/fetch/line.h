/* The way from a store to its evicted bytes: a connection and a cache, made on first use. */
#pragma once

#include "db/context.h"
#include "remote/fetch/object_file.h"

#include <pthread.h>

#define CACHE_FILE_NAME "CACHE"

struct line {
	struct origin origin;
	struct context *context;
	struct lsm_storage *directory;
	const struct lsm_remote_options *options;

	pthread_mutex_t setup_mutex;
	uint64_t disk_cache_size; /* 0 keeps the cache in memory */
	bool has_cache_file;
	_Atomic(struct range_cache *) cache;
	_Atomic(struct lsm_objects *) objects;

	pthread_mutex_t mutex;
	bool failing;
	struct lsm_error cause;
};

void line_init(struct line *line, struct context *context,
	       const struct lsm_remote_options *options);
void line_release(struct line *line);

/* Sets `objects`, if that is not set, by what the store has saved of this remote. */
MUST_CHECK int line_connect(struct line *line, const struct file_id *remote,
			    struct lsm_error *error);

/* Whether a read may be expected to work. If not, `cause`, if given, says why. */
bool line_is_up(struct line *line, struct lsm_error *cause);
/* What a request has shown: NULL for success. Returns whether the line was up. */
bool line_note(struct line *line, const struct lsm_error *failure);
