/*
 * The numbered files of a store: shared, counted, and opened on demand through
 * a bounded cache of descriptors. Thread-safe.
 */
#pragma once

#include "env/file_name.h"
#include "env/space.h"

struct file_set;
struct lsm_master_key;
struct store_file;

struct file_identity {
	enum file_kind kind;
	uint64_t number;
	struct file_id id;
};

/* `space` may be NULL if nothing will be written or retired. */
MUST_CHECK int file_set_new(struct lsm_storage *st, struct space *space, unsigned open_max,
			    struct file_set **ret);
/* Every file must have been released. */
void file_set_free(struct file_set *set);

/* For an encrypted store, before any file is made. `key` must outlive the set. */
void file_set_use_key(struct file_set *set, const struct lsm_master_key *key);

struct lsm_storage *file_set_storage(const struct file_set *set);
struct space *file_set_space(const struct file_set *set);

/* From now on nothing is removed, since what the manifest holds is unknown. */
void file_set_freeze(struct file_set *set);

/* Syncs the directory. Use it, not storage_sync(), so that file_set_lingering() stays short. */
MUST_CHECK int file_set_sync(struct file_set *set);

/*
 * The numbers, in an array to free(), of the retired files of `kind` that a
 * crash could still leave behind: in use, or removed since the last sync.
 */
MUST_CHECK int file_set_lingering(struct file_set *set, enum file_kind kind, uint64_t **ret,
				  size_t *count);

/* A handle, with one reference, on a file whose `size` bytes are already counted. No I/O. */
MUST_CHECK int store_file_new(struct file_set *set, const struct file_identity *identity,
			      uint64_t size, struct store_file **ret);

/* As store_file_new(), for a file that need not bear its proper name. */
MUST_CHECK int store_file_new_named(struct file_set *set, const char *name,
				    const struct file_identity *identity, uint64_t size,
				    struct store_file **ret);

struct store_file *store_file_ref(struct store_file *file);
void store_file_unref(struct store_file *file);
DEFINE_CLEANUP(struct store_file, store_file_unref)

const struct file_identity *store_file_identity(const struct store_file *file);
struct lsm_storage *store_file_storage(const struct store_file *file);
/* NULL in a plain store. */
const struct lsm_master_key *store_file_key(const struct store_file *file);
uint64_t store_file_size(const struct store_file *file);
/* For a segment, which is read while it grows. */
void store_file_set_size(struct store_file *file, uint64_t size);

/* Unique in the process and never 0, to key the block cache. */
uint64_t store_file_cache_id(const struct store_file *file);

/*
 * No durable manifest needs the file any more: the last reference removes it
 * and gives back its space. A removal that fails is left to the next open.
 */
void store_file_retire(struct store_file *file);
bool store_file_is_retired(struct store_file *file);

/* When retired, the file is renamed to NAME.damaged instead. True the first time. */
bool store_file_mark_damaged(struct store_file *file);

/*
 * An open descriptor, kept until store_file_unpin(). Pinned ones may exceed the
 * cache's bound. A file that is missing gives -ESTALE, never -ENOENT.
 */
MUST_CHECK int store_file_pin(struct store_file *file, struct file **ret);
void store_file_unpin(struct store_file *file);

/* Its name leads elsewhere now: closes the descriptor, as soon as that is not pinned. */
void store_file_reopen(struct store_file *file);

MUST_CHECK int store_file_read(struct store_file *file, uint64_t offset, void *buffer, size_t size);
