#include "helpers.h"

#include "base/escape.h"
#include "log/log.h"
#include "mount/remote_mount.h"
#include "mount/remount.h"
#include "mount/unmount.h"

#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	STATUS_USAGE = 1,
	STATUS_FAILURE = 32,
};

struct call {
	char flags[16]; /* the letters of those without a value, each once */
	const char *options, *namespace;
	char **paths;
};

static bool has_flag(const struct call *call, int flag)
{
	return strchr(call->flags, flag);
}

static bool parse(int argc, char **argv, const char *letters, int path_count, struct call *call)
{
	int flag;

	while ((flag = getopt(argc, argv, letters)) >= 0 && flag != '?' && flag != ':') {
		if (flag == 'o')
			call->options = optarg;
		else if (flag == 'N')
			call->namespace = optarg;
		else if (flag != 't' && !has_flag(call, flag))
			call->flags[strlen(call->flags)] = (char)flag;
	}
	call->paths = argv + optind;
	if (flag < 0 && argc - optind == path_count)
		return true;

	log_line(LOG_ERR, "%s is for mount(8) and umount(8) to run; see `lsmfs --help`",
		 escape(program_invocation_short_name).text);
	return false;
}

static int enter_namespace(const char *path)
{
	int fd, r;

	if (!path)
		return 0;

	fd = open(path, O_RDONLY | O_CLOEXEC);
	r = fd < 0 || setns(fd, CLONE_NEWNS) < 0 ? -errno : 0;
	if (fd >= 0)
		close(fd);
	return r < 0 ? log_error(r, "cannot enter the namespace %s: %s", escape(path).text,
				 strerror(-r))
		     : 0;
}

static int take_options(struct options *options, const struct call *call)
{
	/* An absent disk must not come up as an empty file system. */
	options->create = false;

	/* Added as options, which a remount compares. Only root may have suid and dev. */
	if (geteuid() == 0 && options_parse(options, "suid,dev") < 0)
		return -ENOMEM;
	if (has_flag(call, 's') && options_parse(options, "sloppy") < 0)
		return -ENOMEM;
	return options_parse(options, call->options);
}

int mount_helper_run(struct daemon_config *config, int argc, char **argv)
{
	struct call call = { .options = "" };
	int r;

	if (!parse(argc, argv, ":sfnvN:o:t:", 2, &call) ||
	    take_options(&config->options, &call) < 0)
		return STATUS_USAGE;
	if (has_flag(&call, 'f'))
		return EXIT_SUCCESS;
	if (enter_namespace(call.namespace) < 0)
		return STATUS_FAILURE;

	config->store = call.paths[0];
	config->point = call.paths[1];
	config->quiet = !has_flag(&call, 'v');
	config->no_utab = has_flag(&call, 'n');
	if (config->options.remount)
		return remount(config->point, &config->options) < 0 ? STATUS_FAILURE : EXIT_SUCCESS;

	/* `mount -a` cannot tell that such a line is mounted: the table names the store itself. */
	if (strcmp(config->store, config->point) == 0 && mount_is_live(config->point))
		return EXIT_SUCCESS;

	prctl(PR_SET_NAME, "lsmfs");
	r = daemon_run(config);
	return r == 0 || (r == -ENOMEDIUM && config->options.nofail) ? EXIT_SUCCESS
								     : STATUS_FAILURE;
}

/* umount(8) itself decides who may, and words the failures; -i keeps it from calling us again. */
static int run_umount(const struct call *call)
{
	char name[] = "umount", end[] = "--", flags[sizeof(call->flags) + 3];
	char *arguments[] = { name, flags, end, call->paths[0], NULL };
	int status, error;
	pid_t child;

	snprintf(flags, sizeof(flags), "-ic%s", call->flags);
	error = posix_spawnp(&child, name, NULL, NULL, arguments, environ);
	if (error != 0)
		return log_error(STATUS_FAILURE, "cannot run umount: %s", strerror(error));

	if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0 || !WIFEXITED(status))
		return STATUS_FAILURE;
	return WEXITSTATUS(status);
}

int umount_helper_run(int argc, char **argv)
{
	CLEANUP(mount_paths_release) struct mount_paths paths = { 0 };
	struct call call = { 0 };
	int status;

	if (!parse(argc, argv, ":flnrvN:t:", 1, &call))
		return STATUS_USAGE;
	if (enter_namespace(call.namespace) < 0 || mount_paths_find(&paths, call.paths[0]) < 0)
		return STATUS_FAILURE;

	/* These two are for a mount that does not answer. */
	if (!has_flag(&call, 'l') && !has_flag(&call, 'f'))
		mount_write_back(&paths);

	call.paths[0] = paths.point;
	status = run_umount(&call);
	if (status != EXIT_SUCCESS || has_flag(&call, 'l'))
		return status;

	mount_await_close(&paths);
	/* To umount(8), a failure means that it is still mounted. */
	remote_mount_report_unsent(paths.store);
	return EXIT_SUCCESS;
}
