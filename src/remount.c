#include "remount.h"

#include "base/escape.h"
#include "log/log.h"
#include "mount_paths.h"
#include "ops/ops.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <unistd.h>

static unsigned long flags_of(const struct options *options)
{
	return (options->fs.lsm.read_only ? MS_RDONLY : 0) | (options->suid ? 0 : MS_NOSUID) |
	       (options->dev ? 0 : MS_NODEV) | (options->exec ? 0 : MS_NOEXEC) |
	       (options->fs.sync ? MS_SYNCHRONOUS : 0) |
	       (options->no_symfollow ? MS_NOSYMFOLLOW : 0);
}

static int remount_root(int root, const char *point, const struct options *request)
{
	CLEANUP(options_release) struct options running = { 0 };
	CLEANUP(options_release) struct options wanted = { 0 };
	char list[OPS_OPTIONS_SIZE + 1] = "";
	const char *fixed;
	int r;

	if (ioctl(root, OPS_GET_OPTIONS, list) < 0)
		return log_error(-EIO, "cannot ask %s for its options: %s", escape(point).text,
				 strerror(errno));

	options_init(&running);
	options_init(&wanted);
	r = options_parse(&running, list);
	if (r == 0)
		r = options_parse(&wanted, list);
	if (r == 0)
		r = options_parse(&wanted, options_given(request));
	if (r < 0)
		return r;

	fixed = options_fixed_change(&running, &wanted);
	if (fixed)
		return log_error(
			-EINVAL, "a remount cannot change '%s' on %s; %sunmount, then mount again",
			fixed, escape(point).text,
			option_find(fixed)->effect != OPTION_NEXT_MOUNT ? "use `lsmctl config`, or "
									: "");

	/* Whoever makes a mount read-only is often about to cut the power. */
	if (mount(NULL, point, NULL, MS_REMOUNT | flags_of(&wanted), NULL) < 0 || fsync(root) < 0)
		return log_error(-EIO, "cannot remount %s: %s", escape(point).text,
				 strerror(errno));
	return 0;
}

int remount(const char *point, const struct options *request)
{
	CLEANUP(mount_paths_release) struct mount_paths paths = { 0 };
	int root, r;

	r = mount_paths_find(&paths, point);
	if (r < 0)
		return r;

	root = open(paths.point, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (root < 0)
		return log_error(-EIO, "cannot open %s: %s", escape(point).text, strerror(errno));

	r = remount_root(root, paths.point, request);
	close(root);
	return r;
}
