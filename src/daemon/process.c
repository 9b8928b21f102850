#include "daemon/process.h"

#include "base/descriptors.h"
#include "log/log.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

/* malloc maps blocks from this size on. */
#define MMAP_THRESHOLD_BYTES (4 << 20)
/* malloc keeps this much free memory. */
#define TRIM_THRESHOLD_BYTES (16 << 20)

#define DESCRIPTORS_WANTED 65536
#define PARENT_FD 3

void process_guard_streams(void)
{
	int fd;

	do
		fd = open("/dev/null", O_RDWR);
	while (fd >= 0 && fd <= STDERR_FILENO);
	if (fd >= 0)
		close(fd);
}

int process_check_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || limit.rlim_max >= DESCRIPTORS_FOR_DAEMON)
		return 0;
	return log_error(-EMFILE,
			 "a hard limit of %u open files is too low for a mount; raise it to %d or "
			 "more with `ulimit -n` or LimitNOFILE=",
			 (unsigned)limit.rlim_max, DESCRIPTORS_FOR_DAEMON);
}

void process_tune(void)
{
	struct rlimit limit = { 0 };

	/*
	 * Blocks and memtables are freed by other threads than allocated them, so
	 * every arena would in time grow to the size of the caches. The thresholds
	 * keep a request's 1 MiB buffers from being mapped and faulted in each time.
	 */
	mallopt(M_ARENA_MAX, 2);
	mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES);
	mallopt(M_TRIM_THRESHOLD, TRIM_THRESHOLD_BYTES);

	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < DESCRIPTORS_WANTED) {
		struct rlimit raised = { MIN(limit.rlim_max, DESCRIPTORS_WANTED), limit.rlim_max };

		setrlimit(RLIMIT_NOFILE, &raised);
	}
}

static int await_child(pid_t child, int from_child)
{
	int status;
	char ready;

	if (TEMP_FAILURE_RETRY(read(from_child, &ready, 1)) == 1)
		return EXIT_SUCCESS;
	if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
		return EXIT_FAILURE;

	if (WIFSIGNALED(status))
		log_line(LOG_ERR, "the daemon died while starting: %s",
			 strsignal(WTERMSIG(status)));
	return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}

int process_fork(void)
{
	int ends[2], r;
	pid_t child;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -errno;

	child = fork();
	if (child > 0) {
		close(ends[1]);
		_exit(await_child(child, ends[0]));
	}

	/* An inherited pipe or lock would be held for as long as the mount lasts. */
	r = child < 0 || dup3(ends[1], PARENT_FD, O_CLOEXEC) < 0 ? -errno : PARENT_FD;
	closefrom(PARENT_FD + 1);
	return r;
}

void process_detach(int parent)
{
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	log_to_syslog();
	setsid();
	if (null >= 0) {
		for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
			dup2(null, fd);
		close(null);
	}
	if (write(parent, "", 1) < 0)
		log_line(LOG_NOTICE, "the command that started this mount is gone");
	close(parent);
}

/* The protocol of sd_notify(3) is one datagram, which is not worth a dependency on libsystemd. */
void process_notify_ready(void)
{
	static const char ready[] = "READY=1";
	const char *path = getenv("NOTIFY_SOCKET");
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t size = path ? strlen(path) : 0;
	int fd;

	if (size == 0 || size > sizeof(address.sun_path))
		return;

	memcpy(address.sun_path, path, size);
	if (path[0] == '@')
		address.sun_path[0] = '\0';
	fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd < 0 || sendto(fd, ready, strlen(ready), 0, (struct sockaddr *)&address,
			     (socklen_t)(offsetof(struct sockaddr_un, sun_path) + size)) < 0)
		log_line(LOG_WARNING, "cannot tell systemd that the mount is ready: %s",
			 strerror(errno));
	if (fd >= 0)
		close(fd);
}
