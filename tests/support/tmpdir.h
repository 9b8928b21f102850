/* Temporary directories, under $TMPDIR or /tmp. A failure fails the test. */
#pragma once

#include <limits.h>

struct tmpdir {
	char path[PATH_MAX];
};

struct tmpdir tmpdir_make(void);

/* Removes it with all that it holds, but enters no mount. Fit for CLEANUP. */
void tmpdir_remove(const struct tmpdir *dir);

/* The path of `name` in it. Use it as tmpdir_join(&dir, "store").path. */
struct tmpdir tmpdir_join(const struct tmpdir *dir, const char *name);
