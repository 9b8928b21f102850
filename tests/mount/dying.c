/*
 * Preloaded into lsmfs, to end the daemon just before it answers a request. It does so while the
 * file $LSMFS_DYING exists. If that is empty, a resent request is spared, so that each request
 * costs one daemon, and so are those that a daemon or lsmctl would only send anew. Otherwise it
 * holds the number of a signal, which then meets every answer; or a word, and one daemon ends: for
 * "notice" just before it invalidates an entry, for "after" just after an answer, and for "forget"
 * once it has read a FORGET.
 */
#include <ctype.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* The answer to INIT, which every daemon repeats, has this number. */
#define UNIQUE_OF_INIT 2
/* So that the other threads finish with what they have answered. */
#define GRACE_US 2000

#define CONTROL_READ_NUMBER 2

ssize_t watched_read(int fd, void *buffer, size_t size) __asm__("read");
ssize_t watched_writev(int fd, const struct iovec *parts, int count) __asm__("writev");

static _Thread_local bool is_spared;

static bool is_connection(int fd)
{
	struct stat status;

	return fstat(fd, &status) == 0 && S_ISCHR(status.st_mode);
}

static void die_once_at(const char *word)
{
	const char *path = getenv("LSMFS_DYING");
	int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	char text[8] = "";

	if (fd < 0)
		return;

	syscall(SYS_read, fd, text, sizeof(text) - 1);
	close(fd);
	if (strcmp(text, word) == 0 && unlink(path) == 0)
		raise(SIGKILL);
}

ssize_t watched_read(int fd, void *buffer, size_t size)
{
	ssize_t got = syscall(SYS_read, fd, buffer, size);
	struct {
		struct fuse_in_header header;
		struct fuse_ioctl_in ioctl;
	} request = { 0 };

	if (got < (ssize_t)sizeof(request.header) || !is_connection(fd))
		return got;

	memcpy(&request, buffer, (size_t)got < sizeof(request) ? (size_t)got : sizeof(request));
	if (request.header.opcode == FUSE_FORGET)
		die_once_at("forget");
	is_spared = request.header.unique >> 63 || request.header.opcode == FUSE_STATFS ||
		    (request.header.opcode == FUSE_IOCTL &&
		     _IOC_NR(request.ioctl.cmd) == CONTROL_READ_NUMBER);
	return got;
}

static void die_if_asked(const struct fuse_out_header *answer)
{
	const char *path = getenv("LSMFS_DYING");
	int fd = path && answer->unique > UNIQUE_OF_INIT ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	char number[8] = "";

	if (answer->unique == 0 && answer->error == FUSE_NOTIFY_INVAL_ENTRY)
		die_once_at("notice");
	if (fd < 0)
		return;

	syscall(SYS_read, fd, number, sizeof(number) - 1);
	if (isdigit(number[0])) {
		raise((int)strtol(number, NULL, 10));
	} else if (!number[0] && !is_spared) {
		usleep(GRACE_US);
		raise(SIGKILL);
	}
	close(fd);
}

ssize_t watched_writev(int fd, const struct iovec *parts, int count)
{
	ssize_t written;

	if (count <= 0 || parts[0].iov_len < sizeof(struct fuse_out_header) || !is_connection(fd))
		return syscall(SYS_writev, fd, parts, count);

	die_if_asked(parts[0].iov_base);
	written = syscall(SYS_writev, fd, parts, count);
	if (written > 0)
		die_once_at("after");
	return written;
}
