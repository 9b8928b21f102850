/* Which object holds which file, as one head says. It takes no lock. */
#pragma once

#include "remote/head.h"

/* Zero-initialise it. */
struct backup_index {
	char *url;        /* of the remote; NULL while no head has been seen */
	struct head head; /* only `remote`, `epoch`, the files and the dead objects */
};

void backup_index_release(struct backup_index *index);

/* Copies from `head`, unless a later one of that remote is known. A failure empties the index. */
int backup_index_update(struct backup_index *index, const char *url, const struct head *head);

/* The object that the head names for the file, or NULL. */
const struct object_ref *backup_index_find(const struct backup_index *index,
					   const struct store_file *file);
/* Likewise, one that is dead and may not be deleted yet. */
const struct object_ref *backup_index_find_dead(const struct backup_index *index,
						const struct store_file *file);
