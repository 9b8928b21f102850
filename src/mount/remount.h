/* `-o remount`: changes the flags that the kernel alone enforces. */
#pragma once

#include "mount/options.h"

/* Refuses to change any other option of the mount on `point`. Logs a failure. */
MUST_CHECK int remount(const char *point, const struct options *request);
