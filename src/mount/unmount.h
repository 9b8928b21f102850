/* Unmounting from outside the daemon, and learning whether all was stored. Failures are logged. */
#pragma once

#include "mount/paths.h"

/* Before an unmount, which would drop the error of a cached write that nobody has been told of. */
int mount_write_back(const struct mount_paths *paths);

/* After an unmount: waits until the store is closed, unless it is mounted elsewhere too. */
void mount_await_close(const struct mount_paths *paths);

/* Does both, and unmounts `point` in between. */
MUST_CHECK int mount_detach_and_wait(const char *point);
