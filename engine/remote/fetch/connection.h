/* The way from a store to its evicted bytes: a connection and a cache, made on first use. */
#pragma once

#include "env/env.h"
#include "remote/fetch/object_file.h"

#include <pthread.h>

#define CACHE_FILE_NAME "CACHE"

struct connection {
	struct origin origin;
	struct env *env;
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

void connection_init(struct connection *connection, struct env *env,
		     const struct lsm_remote_options *options);
void connection_release(struct connection *connection);

/* Sets `objects`, if that is not set, by what the store has saved of this remote. */
MUST_CHECK int connection_connect(struct connection *connection, const struct file_id *remote,
				  struct lsm_error *error);

/* Whether a read may be expected to work. If not, `cause`, if given, says why. */
bool connection_is_up(struct connection *connection, struct lsm_error *cause);
/* What a request has shown: NULL for success. Returns whether the line was up. */
bool connection_note(struct connection *connection, const struct lsm_error *failure);
