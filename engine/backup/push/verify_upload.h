/*
 * Keeps damage out of a remote, where it would take the place of good bytes. A file is refused
 * only for what lsm_verify() calls an error too, so that a repair always lets pushing go on.
 */
#pragma once

#include "backup/push/capture.h"

/*
 * Judges a table or a segment, whose contents are `bytes`, by itself: 1 if all of it is sound.
 * 0 for a segment with bytes that are not, such as a torn tail, since nothing may need those.
 */
MUST_CHECK int verify_upload(const struct captured_file *file, struct slice bytes,
			     struct lsm_error *error);

/*
 * Judges packs, and segments behind the replay point, by reading all that the captured tables
 * refer to in them.
 */
MUST_CHECK int verify_uploads_by_tables(struct lsm *db, const struct capture *capture,
					struct captured_file *const *files, size_t count,
					struct lsm_error *error);
