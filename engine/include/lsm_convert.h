/* Copying a store under another master key, or under none. The conventions are those of lsm.h. */
#pragma once

#include "lsm.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Zero-initialise it. */
struct lsm_convert_options {
	/* Of the new store, as lsm_keys.h describes; NULL for a plain one. */
	const struct lsm_master_key *key;

	lsm_progress_fn progress; /* or NULL */
	void *progress_context;
	struct lsm_storage *storage; /* used in place of the directory, if not NULL */
	uint64_t reserved[4];
};

/*
 * Copies `source` into the absent or empty directory `path`: the present, and the named snapshots
 * with their ids, times and sequence numbers. Bytes that values share are copied once and stay
 * shared, and lost bytes stay lost. The copy has no remote, and no file in common with the source.
 *
 * `source` must be open with `read_only`, and without `unlocked` and `salvage`; an encrypted one
 * has its key from that open. The time follows what is stored, however many snapshots see it, and
 * the memory follows the source's options. `options` and `error` may be NULL.
 *
 * The copy is read back and compared before it becomes a store. It is durable on success, and
 * removed on failure. What a crash leaves of it is either whole or refused with -ENOTEMPTY.
 *
 *   -EINVAL           `source` is not open in that way
 *   -ENOENT           no parent directory
 *   -ENOTEMPTY        the directory holds something
 *   -EUCLEAN          the source is damaged, or has a loss of keys on record
 *   -EIO              among other things: the copy did not read back as it was written
 *   -EPROTONOSUPPORT  `source` has a feature with which this release can only read it
 */
LSM_MUST_CHECK int lsm_convert(struct lsm *source, const char *path,
			       const struct lsm_convert_options *options, struct lsm_error *error);

#ifdef __cplusplus
}
#endif
