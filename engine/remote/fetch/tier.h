/*
 * A storage over a store's directory, in which evicted files look as if they were still there.
 * Only stores that have such files, or may get some, use it. Thread-safe.
 */
#pragma once

#include "remote/fetch/connection.h"

struct tier;

/*
 * Lists `env->storage` and, if that has stubs or the store may come to evict, puts a tier
 * in its place. Otherwise `ret` becomes NULL. It writes nothing. Both must outlive the tier.
 */
MUST_CHECK int tier_insert(struct env *env, const struct lsm_remote_options *options,
			   struct tier **ret);
/* Puts the directory's own storage back. */
void tier_remove(struct tier *tier);

/* Clears away what a crash left. */
MUST_CHECK int tier_start_writing(struct tier *tier);

/* With NULL for `tier`, nothing is evicted. The same goes for the sizes and the report below. */
bool tier_is_evicted(struct tier *tier, const struct file_identity *file);
/* For the totals, while the store opens: its manifest gives the file this size. */
void tier_note_size(struct tier *tier, const struct file_identity *file, uint64_t size);
uint64_t tier_evicted_files(struct tier *tier);
uint64_t tier_evicted_bytes(struct tier *tier);
/* Sets the evicted files and bytes, the cache's bytes and the traffic. */
void tier_report(struct tier *tier, struct lsm_remote_status *status);

/* Finds the remote that the stubs name: 1, or 0 if none is sound. One that reads is enough. */
MUST_CHECK int tier_find_remote(struct tier *tier, struct file_id *ret);

struct connection *tier_connection(struct tier *tier);

/*
 * Removes a file whose stub is durable, or takes note of its stub's replacement. The caller's
 * reference keeps the store from removing the file meanwhile.
 */
MUST_CHECK int tier_evict(struct tier *tier, struct store_file *file,
			  const struct object_ref *object);

/* All of an evicted file, verified: 1, or 0 if it is not evicted. Release `ret` on failure too. */
MUST_CHECK int tier_download(struct tier *tier, const struct file_identity *file,
			     struct buffer *ret, struct lsm_error *error);
/* Durably puts those bytes in the place of the stub, if any. Not during a tier_evict(). */
MUST_CHECK int tier_readmit(struct tier *tier, struct store_file *file, struct slice bytes);

/* The object that an evicted file is read from: 1, or 0 if its stub is damaged or unreadable. */
MUST_CHECK int tier_object_of(struct tier *tier, const struct file_identity *file,
			      struct object_ref *ret);
/* The objects that stubs name, sorted, in an array to free(). */
MUST_CHECK int tier_objects(struct tier *tier, struct object_ref **ret, size_t *count);
