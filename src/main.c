/* The command line of lsmfs. */
#include "base/usage.h"
#include "daemon/daemon.h"
#include "daemon/process.h"
#include "fs_store.h"
#include "helpers.h"
#include "log/log.h"
#include "mount/remount.h"
#include "mount/unmount.h"
#include "restart/supervisor.h"

#define EXIT_USAGE 2

static void print_help(void)
{
	fputs("Usage: lsmfs [-f] [-o OPTIONS] [STORE] MOUNTPOINT\n"
	      "       lsmfs [-f] -o ro BACKUP|s3://BUCKET/PREFIX MOUNTPOINT\n"
	      "       lsmfs [-f] -o ro,snapshot=NAME STORE MOUNTPOINT\n"
	      "       lsmfs -u MOUNTPOINT\n"
	      "\n"
	      "Mounts the file system kept in the directory STORE, which is created if it is\n"
	      "absent or empty. Without STORE, one named after the mount point is used.\n"
	      "\n"
	      "  -f, --foreground   stay in the foreground, and log to standard error\n"
	      "  -o OPTIONS         mount options, separated by commas\n"
	      "  -u, --unmount      unmount, and wait until the store is closed\n"
	      "  -h, --help         show this help\n"
	      "  -V, --version      show the version\n"
	      "\n"
	      "Options, with their defaults:\n",
	      stdout);
	options_print_help(stdout, false);
	fputs("Options that `lsmctl config` can also store:\n", stdout);
	options_print_help(stdout, true);
	fputs("\nA SIZE is like 512M or 1.5GiB, and a TIME like 90s, 15m or 7d. The general "
	      "options\n"
	      "of mount(8), such as noatime, sync and noexec, work too. See lsmfs(1).\n",
	      stdout);
}

static int finish_output(void)
{
	if (fflush(stdout) != 0 || ferror(stdout))
		return log_error(EXIT_FAILURE, "cannot write the output");
	return EXIT_SUCCESS;
}

static int usage_error(const char *problem, const char *word)
{
	log_line(LOG_ERR, "%s%s; see `lsmfs --help`", problem, escape(word).text);
	return EXIT_USAGE;
}

/*
 * Where our own helper is not installed, mount(8) runs mount.fuse3, which leaves
 * no trace but its command line: STORE MOUNTPOINT -o OPTIONS.
 */
static bool run_by_mount(int argc, char **argv)
{
	return argc == 5 && strcmp(argv[3], "-o") == 0 && options_come_from_mount(argv[4]);
}

static int run_command(struct daemon_config *config, bool unmount, int count, char **paths)
{
	if (count == 0)
		return usage_error("a mount point is needed", "");
	if (count > (unmount ? 1 : 2))
		return usage_error("one argument too many: ", paths[unmount ? 1 : 2]);
	if (unmount)
		return mount_detach_and_wait(paths[0]) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;

	if (config->options.remount)
		return remount(paths[count - 1], &config->options) < 0 ? EXIT_FAILURE
								       : EXIT_SUCCESS;

	config->store = count == 2 ? paths[0] : NULL;
	config->point = paths[count - 1];
	return process_check_limit() < 0 || daemon_run(config) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int run(struct daemon_config *config, int argc, char **argv)
{
	static const struct option flags[] = {
		{ "foreground", no_argument, NULL, 'f' },
		{ "unmount", no_argument, NULL, 'u' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{ 0 },
	};
	bool unmount = false;
	int flag;

	/* An absent disk must not come up as an empty file system. */
	config->quiet = run_by_mount(argc, argv);
	config->options.create = !config->quiet;

	while ((flag = getopt_long(argc, argv, ":fo:uhV", flags, NULL)) >= 0) {
		switch (flag) {
		case 'f':
			config->foreground = true;
			break;
		case 'o':
			if (options_parse(&config->options, optarg) < 0)
				return EXIT_USAGE;
			break;
		case 'u':
			unmount = true;
			break;
		case 'h':
			print_help();
			return finish_output();
		case 'V':
			puts("lsmfs " LSMFS_VERSION);
			return finish_output();
		default:
			return usage_error(usage_problem(flag, argv, flags).text, "");
		}
	}
	return run_command(config, unmount, argc - optind, argv + optind);
}

/* The descriptor in `--ROLE=FD`, with which lsmfs runs itself; or NULL. */
static const char *handover_for(const char *role, int argc, char **argv)
{
	size_t size = strlen(role);

	if (argc < 2 || strncmp(argv[1], "--", 2) != 0 || strncmp(argv[1] + 2, role, size) != 0)
		return NULL;
	return argv[1][2 + size] == '=' ? argv[1] + 2 + size + 1 : NULL;
}

int main(int argc, char **argv)
{
	struct daemon_config config = { 0 };
	const char *fd;
	int status;

	process_guard_streams();
	log_open();
	options_init(&config.options);
	if (strcmp(program_invocation_short_name, "mount." FS_MOUNT_TYPE) == 0)
		status = mount_helper_run(&config, argc, argv);
	else if (strcmp(program_invocation_short_name, "umount." FS_MOUNT_TYPE) == 0)
		status = umount_helper_run(argc, argv);
	else if ((fd = handover_for(HANDOVER_AS_SUPERVISOR, argc, argv)))
		status = supervisor_run(fd);
	else if ((fd = handover_for(HANDOVER_AS_DAEMON, argc, argv)))
		status = daemon_take_over(&config, fd) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
	else
		status = run(&config, argc, argv);
	options_release(&config.options);
	return status;
}
