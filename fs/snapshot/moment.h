/* The whole file system at one instant, for work that outlasts a request. */
#pragma once

#include "core/context.h"

/* Zero-initialise it. */
struct moment {
	struct fs_view view;
	struct snapshot *named;
	struct lsm_snapshot *present;
};

/* A named snapshot (-ESTALE if it is gone), or the present if `id` is 0. */
MUST_CHECK int moment_open(struct moment *moment, struct fs *fs, uint64_t id);

/* Likewise by name (-ENOENT), with NULL for the present. */
MUST_CHECK int moment_open_named(struct moment *moment, struct fs *fs, const char *name);

void moment_close(struct moment *moment);

DEFINE_CLEANUP(struct lsm_diff, lsm_diff_free)
