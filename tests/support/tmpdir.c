#include "support/tmpdir.h"

#include "support/test.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#define OPEN_DIRECTORIES_MAX 16

static struct tmpdir join(const char *parent, const char *name)
{
	struct tmpdir joined;
	int length = snprintf(joined.path, sizeof(joined.path), "%s/%s", parent, name);

	assert_true(length > 0 && length < (int)sizeof(joined.path));
	return joined;
}

struct tmpdir tmpdir_make(void)
{
	const char *parent = getenv("TMPDIR");
	struct tmpdir dir = join(parent && *parent ? parent : "/tmp", "lsmfs-test.XXXXXX");

	assert_non_null(mkdtemp(dir.path));
	return dir;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	return remove(path);
}

void tmpdir_remove(const struct tmpdir *dir)
{
	assert_ok(nftw(dir->path, remove_entry, OPEN_DIRECTORIES_MAX,
		       FTW_DEPTH | FTW_PHYS | FTW_MOUNT));
}

struct tmpdir tmpdir_join(const struct tmpdir *dir, const char *name)
{
	return join(dir->path, name);
}
