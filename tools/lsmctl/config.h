/* A store's settings, whether or not it is mounted. Failures are told to the user. */
#pragma once

#include "fs_settings.h"
#include "fs_store.h"

/* Zero-initialise it. */
struct configured_store {
	char *path, *home;
	struct fs_mounts mounts;
	const struct fs_mount *mount; /* NULL unless it is mounted */
	struct lsm_master_key *key;   /* of one that is encrypted and not mounted */
};

struct arguments;

/* Finds the store that the first operand means, and unlocks it unless it is mounted. */
MUST_CHECK int configured_store_find(struct configured_store *store,
				     const struct arguments *arguments, bool read_only);
void configured_store_release(struct configured_store *store);

/* Applies to `options` the settings that are in force, or that the next mount would have. */
MUST_CHECK int configured_store_options(const struct configured_store *store,
					struct options *options);
