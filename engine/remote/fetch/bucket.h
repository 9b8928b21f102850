/* What a verification needs of the storage that lsm_bucket_open() gives. */
#pragma once

#include "remote/head.h"

/* NULL for any other storage. */
const struct head *bucket_head(struct lsm_storage *storage);

/*
 * Fetches one of the head's objects and tests it, as a pull does: -ESTALE if it is missing, and
 * -EUCLEAN if it is damaged. If it fits in the cache, later reads find it there.
 */
MUST_CHECK int bucket_test_object(struct lsm_storage *storage, const struct head_file *file,
				  struct lsm_error *error);
