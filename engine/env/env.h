/*
 * What all components of an open store share: its options and trees, its storage and the block
 * cache, the clock, the event callback, and the first fatal error.
 *
 * All but the atomic fields are set while the store opens, and never change after that. So the
 * environment has no lock; the parts that it points to have their own, and call nothing while
 * they hold them.
 */
#pragma once

#include "env/cache.h"
#include "env/histogram.h"
#include "env/hooks.h"
#include "env/options.h"
#include "env/rate_limiter.h"
#include "env/store_file.h"
#include "env/tuning.h"

#include <stdatomic.h>

struct tree_names {
	char name[LSM_NAME_MAX + 1];
	char merge[LSM_NAME_MAX + 1]; /* empty for none */
};

struct tree {
	struct tree_names names;
	const struct lsm_merge_operator *merge; /* NULL if there is none, or none was given */
	size_t prefix_size, partition_size;
	size_t inline_threshold;
};

struct env {
	/* As at the open, and without the trees. For those that lsm_tune() changes, see
	 * env_tuned(). */
	struct lsm_options options;
	_Atomic(struct tuning *) tuning; /* NULL in a checkpoint that is being made */
	struct tree trees[LSM_TREES_MAX];
	_Atomic unsigned tree_count; /* that exist; it only rises, under the manifest's mutex */
	unsigned tree_limit;         /* with those that may be created on demand */

	struct lsm_storage *storage;
	struct space *space;
	struct file_set *files;
	struct cache *cache;
	struct rate_limiter *limiter; /* for compaction and reclamation */
	struct assistant *assistant;  /* NULL with `manual` */
	struct file_id store;

	struct remote_hooks remote;
	struct backup_hooks backup;

	atomic_int failure;
	atomic_bool closing;        /* jobs that can be cancelled are to end */
	_Atomic uint64_t next_file; /* the number for the next table or pack */
	struct histogram latencies[LATENCY_KINDS];
};

/* The options in force, with sizes that suit the capacity. Valid until the close. */
static inline const struct lsm_options *env_tuned(const struct env *env)
{
	const struct tuning *tuning = atomic_load_explicit(&env->tuning, memory_order_acquire);

	return tuning ? &tuning->options : &env->options;
}

uint64_t env_now_ns(const struct env *env);
uint64_t env_realtime_ns(const struct env *env);
MUST_CHECK int env_new_id(const struct env *env, struct file_id *ret);

static inline uint64_t env_new_file_number(struct env *env)
{
	return atomic_fetch_add(&env->next_file, 1);
}

void env_note_latency(struct env *env, enum lsm_latency_kind kind, uint64_t duration_ns);
void env_event(const struct env *env, const struct lsm_event *event);
void env_warn(const struct env *env, const char *format, ...) PRINTF_LIKE(2, 3);

/* 0, or the error that ended writing. */
static inline int env_failure(const struct env *env)
{
	return atomic_load_explicit(&env->failure, memory_order_acquire);
}

/* 0, or why the store takes no writes. */
static inline int env_writable(const struct env *env)
{
	return env->options.read_only ? -EROFS : env_failure(env);
}

static inline bool env_is_closing(const struct env *env)
{
	return atomic_load_explicit(&env->closing, memory_order_relaxed);
}

/* After a failed sync, the host's cache may hold the only copy of what was written. */
static inline bool env_drops_behind(const struct env *env)
{
	return env->options.drop_behind && env_failure(env) == 0;
}

MUST_CHECK static inline int env_check_key(const struct env *env, unsigned tree, size_t key_size)
{
	if (tree >= env->tree_count)
		return -EINVAL;
	return key_size > LSM_KEY_MAX ? -ENAMETOOLONG : 0;
}

/*
 * Ends all writing, because `what` failed with `error` and left the storage in
 * an unknown state. Returns the error that sticks, which is never -ENOSPC or
 * -EAGAIN: those tell callers that nothing changed and that they may try again.
 */
int env_fail(struct env *env, int error, const char *what);

/* Syncs the directory. A failure sticks. */
MUST_CHECK int env_sync_directory(struct env *env);

/* Fills `error`, which may be NULL, and returns `code`. */
int error_set(struct lsm_error *error, int code, const char *format, ...) PRINTF_LIKE(3, 4);
