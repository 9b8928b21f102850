#include "restart/child.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

DEFINE_CLEANUP(DIR, closedir)

static _Noreturn void become_daemon(struct handover *handover, int program)
{
	struct handover_record *record = handover->record;
	int r;

	record->daemon = getpid();
	/* Without supervision the two stand for one process, and die together. */
	if (!record->supervised)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != record->supervisor)
		_exit(EXIT_FAILURE);

	r = handover_exec(handover, program, HANDOVER_AS_DAEMON);
	snprintf(record->failure, sizeof(record->failure), "%s", strerror(-r));
	_exit(EXIT_FAILURE);
}

int child_start(struct handover *handover, int program)
{
	struct handover_record *record = handover->record;
	pid_t child;

	record->phase = HANDOVER_STARTING;
	record->crashed = false;
	record->receipts.oldest_resent = 0;
	child = fork();
	if (child < 0)
		return -errno;
	if (child == 0)
		become_daemon(handover, program);

	record->daemon = child;
	return 0;
}

enum thread_state {
	THREAD_GONE,
	THREAD_WAITS_ON_MOUNT,
	THREAD_OTHER,
};

/* Its stat begins "ID (NAME) STATE". */
static enum thread_state thread_state(int threads, const char *id)
{
	char path[NAME_MAX + sizeof("/stat")], text[64] = "";
	ssize_t size;
	int fd, error;

	snprintf(path, sizeof(path), "%s/stat", id);
	fd = openat(threads, path, O_RDONLY | O_CLOEXEC);
	size = fd < 0 ? -1 : read(fd, text, sizeof(text) - 1);
	error = errno;
	if (fd >= 0)
		close(fd);

	if (size < 0)
		return error == ENOENT || error == ESRCH ? THREAD_GONE : THREAD_OTHER;
	if (strstr(text, ") Z ") || strstr(text, ") X "))
		return THREAD_GONE;
	return strstr(text, "(" CONNECTION_WAITER_NAME ")") ? THREAD_WAITS_ON_MOUNT : THREAD_OTHER;
}

/*
 * A listing may stop early at a thread that has just gone. So the waiters are checked against the
 * directory's links: one for each thread, the dead main thread included, and two more.
 */
static bool only_waiters_remain(pid_t child)
{
	CLEANUP(closedirp) DIR *threads = NULL;
	const struct dirent *entry;
	nlink_t waiters = 0;
	struct stat status;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/task", child);
	threads = opendir(path);
	while (threads && (entry = readdir(threads))) {
		enum thread_state state = entry->d_name[0] == '.'
						  ? THREAD_GONE
						  : thread_state(dirfd(threads), entry->d_name);

		if (state == THREAD_OTHER)
			return false;
		waiters += state == THREAD_WAITS_ON_MOUNT;
	}
	return waiters > 0 && fstat(dirfd(threads), &status) == 0 && status.st_nlink == waiters + 3;
}

bool child_has_ended(pid_t child, int *status)
{
	pid_t ended;

	while ((ended = waitpid(-1, status, WNOHANG)) > 0)
		if (ended == child)
			return true;

	*status = SIGKILL;
	return ended < 0 || only_waiters_remain(child);
}

bool child_is_dying(pid_t child)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d", child);
	return thread_state(AT_FDCWD, path) == THREAD_GONE && access(path, F_OK) == 0;
}

bool children_remain(void)
{
	pid_t ended;

	while ((ended = waitpid(-1, NULL, WNOHANG)) > 0)
		continue;
	return ended == 0;
}
