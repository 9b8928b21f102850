/*
 * Our entries in util-linux's table of mounts, /run/mount/utab.
 *
 * For root, umount(8) takes a mount that has no entry there for plain "fuse", and
 * so misses the helper that waits for the store. An entry that outlives its mount
 * does no harm, so a failure here is only logged. Paths are canonical.
 */
#pragma once

#include <stdbool.h>

/*
 * Adds the mount, with those of `options` that belong there. Returns false, and
 * does nothing, unless we are root and the helper is where umount(8) looks.
 */
bool utab_add(const char *store, const char *point, const char *options);

/* Whether the store is mounted there and has an entry that we may remove. */
bool utab_lists(const char *store, const char *point);

void utab_remove(const char *point);
