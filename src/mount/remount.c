#include "mount/remount.h"

#include "base/escape.h"
#include "fs_control.h"
#include "fs_settings.h"
#include "log/log.h"
#include "mount/paths.h"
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

/* The listing fits in the first reply. A daemon of release 0.1 has no settings, and sends none. */
static int adopt_settings(int root, struct options *running, struct options *wanted)
{
	union fs_control_page page = { .request = { FS_CONTROL_VERSION, FS_COMMAND_SETTINGS,
						    .ticket = (uint64_t)getpid() } };
	struct fs_record record;
	struct slice stream;
	int r = 0;

	if (ioctl(root, FS_CONTROL_RUN, &page) < 0 || page.reply.result < 0)
		return 0;

	stream = slice_of(page.reply.bytes, MIN(page.reply.size, sizeof(page.reply.bytes)));
	while (r == 0 && fs_record_decode(&stream, &record) > 0) {
		struct fs_setting setting = { .name = record.words[0], .value = record.words[1] };

		r = fs_setting_adopt(running, &setting) ?: fs_setting_adopt(wanted, &setting);
	}
	return r < 0 ? log_error(r, "cannot use the mount's settings: %s", strerror(-r)) : 0;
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
		r = adopt_settings(root, &running, &wanted);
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
