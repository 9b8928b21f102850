/* The user's record of where each store may send its data. */
#include "fs_settings.h"

#include "base/codec.h"
#include "fs_store.h"

#include <fcntl.h>
#include <sodium.h>
#include <unistd.h>

#define APPROVAL_PREFIX ".approved-"

/*
 * The path tells a store from a snapshot of its disk, and the time of birth from a copy that has
 * taken its place. Inode numbers are the second choice, for some file systems do not keep them.
 */
static int approval_path(const char *home, const char *store, const char *text, char ret[PATH_MAX])
{
	CLEANUP(buffer_release) struct buffer facts = { 0 };
	uint8_t hash[crypto_generichash_BYTES];
	char digits[2 * sizeof(hash) + 1];
	struct statx status;
	bool has_birth;

	if (!*home)
		return -ENOENT;
	if (statx(AT_FDCWD, store, 0, STATX_BTIME | STATX_INO, &status) < 0)
		return -errno;

	has_birth = (status.stx_mask & STATX_BTIME) && status.stx_btime.tv_sec != 0;
	encode_bytes(&facts, slice_of_string(store));
	encode_varint(&facts, has_birth ? (uint64_t)status.stx_btime.tv_sec : status.stx_ino);
	encode_varint(&facts, has_birth ? status.stx_btime.tv_nsec : 0);
	encode_bytes(&facts, slice_of_string(text));
	if (facts.failed || sodium_init() < 0)
		return -ENOMEM;

	crypto_generichash(hash, sizeof(hash), facts.data, facts.size, NULL, 0);
	sodium_bin2hex(digits, sizeof(digits), hash, sizeof(hash));
	return snprintf(ret, PATH_MAX, "%s/" APPROVAL_PREFIX "%s", home, digits) < PATH_MAX
		       ? 0
		       : -ENAMETOOLONG;
}

bool fs_approval_exists(const char *home, const char *store, const char *text)
{
	char path[PATH_MAX];
	struct stat status;

	return approval_path(home, store, text, path) == 0 && lstat(path, &status) == 0 &&
	       (status.st_uid == geteuid() || status.st_uid == 0);
}

static int open_and_sync(const char *path, int flags)
{
	int fd = open(path, flags | O_CLOEXEC, 0600);
	int r = fd < 0 || fsync(fd) < 0 ? -errno : 0;

	if (fd >= 0)
		close(fd);
	return r;
}

int fs_approval_add(const char *home, const char *store, const char *text)
{
	char path[PATH_MAX];
	int r = approval_path(home, store, text, path);

	if (r != 0 || fs_approval_exists(home, store, text))
		return r;

	/* One that is another user's must not stand in the way. */
	unlink(path);
	fs_path_make_parents(path);
	return open_and_sync(path, O_WRONLY | O_CREAT | O_EXCL)
		       ?: open_and_sync(home, O_RDONLY | O_DIRECTORY);
}

void fs_approval_remove(const char *home, const char *store, const char *text)
{
	char path[PATH_MAX];

	if (approval_path(home, store, text, path) == 0)
		unlink(path);
}
