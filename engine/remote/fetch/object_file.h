/* An object as a read-only file. */
#pragma once

#include "remote/fetch/range_cache.h"
#include "remote/stub.h"

/* Where such files get their bytes. It must outlive them. */
struct origin {
	int (*cache)(struct origin *origin, struct range_cache **ret);
	/* Of the failures, only -ESTALE and -EUCLEAN say anything about the object. */
	int (*fetch)(struct origin *origin, const struct stub *stub, uint64_t offset, void *buffer,
		     size_t size);
	bool (*may_wait)(void); /* as in lsm_remote_options */
};

/* It copies `stub`. Reads within its front or its back go no further. */
MUST_CHECK int object_file_new(struct origin *origin, const struct stub *stub, struct file **ret);

bool is_object_file(const struct file *file);

/* What a read of the engine gives for a result of lsm_objects_ops.read. */
static inline int object_read_result(int r)
{
	if (r == -ENOENT)
		return -ESTALE;
	return r == 0 || r == -EUCLEAN || r == -ENOMEM ? r : -EREMOTEIO;
}
