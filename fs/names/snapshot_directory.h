/* The directory of snapshots, which is made up from the table and stored nowhere. */
#pragma once

#include "core/context.h"

/* Whether the name is that of the directory of snapshots, which no entry may have. */
static inline bool name_is_reserved(uint64_t parent, const char *name)
{
	return parent == FS_ROOT_INO && strcmp(name, FS_SNAPSHOTS_NAME) == 0;
}

/* These are fs_lookup() and fs_mkdir() in it. */
MUST_CHECK int snapshots_lookup(struct fs *fs, const char *name, struct fs_attr *ret);
MUST_CHECK int snapshots_mkdir(struct fs *fs, const char *name, struct fs_attr *ret);
MUST_CHECK int snapshots_rmdir(struct fs *fs, const char *name);

/* Its entries after `cookie`, oldest first and without attributes. Their cookies are above 2. */
void snapshots_list(struct fs *fs, uint64_t cookie, fs_dirent_fn *take, void *context);
