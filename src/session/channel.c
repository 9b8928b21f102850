/* Mounting and unmounting. */
#include "session/session_private.h"

#include "base/escape.h"

#include <fcntl.h>
#include <fuse.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#define FUSERMOUNT "fusermount3"

/* libfuse and fusermount3 tell the cause of a failure only on standard error. */
struct stderr_capture {
	int file, saved;
};

static struct stderr_capture capture_begin(void)
{
	struct stderr_capture capture = {
		.file = memfd_create("stderr", MFD_CLOEXEC),
		.saved = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 3),
	};

	if (capture.file >= 0 && capture.saved >= 0)
		dup2(capture.file, STDERR_FILENO);
	return capture;
}

static void capture_end(struct stderr_capture capture, struct session_error *error)
{
	char text[sizeof(error->message)];
	ssize_t size = 0;

	if (capture.saved >= 0) {
		dup2(capture.saved, STDERR_FILENO);
		close(capture.saved);
	}
	if (capture.file >= 0) {
		size = pread(capture.file, text, sizeof(text), 0);
		close(capture.file);
	}
	while (size > 0 && text[size - 1] == '\n')
		size--;
	snprintf(error->message, sizeof(error->message), "%.255s",
		 escape_slice(slice_of(text, (size_t)MAX(size, 0))).text);
}

/* Asks the kernel alone, so it works before INIT and on a dead mount. 0 if unknown. */
static dev_t device_at(int directory, const char *path)
{
	struct statx st;

	if (statx(directory, path, AT_STATX_DONT_SYNC | AT_EMPTY_PATH, 0, &st) < 0)
		return 0;
	return makedev(st.stx_dev_major, st.stx_dev_minor);
}

int channel_open_root(const struct session *session)
{
	int root = open(session->point, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (root < 0)
		return -errno;
	if (device_at(root, "") == session->terms.device)
		return root;

	close(root);
	return -ESTALE;
}

static int check_device(struct session_error *error)
{
	int fd = open("/dev/fuse", O_RDWR | O_CLOEXEC), r = -errno;

	if (fd >= 0) {
		close(fd);
		return 0;
	}
	snprintf(error->message, sizeof(error->message), "/dev/fuse: %s; %s", strerror(-r),
		 r == -EACCES ? "have root run `chmod 666 /dev/fuse`"
			      : "run `modprobe fuse`, or give the container that device");
	return r;
}

int channel_open(struct session *session, const struct session_config *config,
		 struct session_error *error)
{
	CLEANUP(buffer_release) struct buffer options = { 0 };
	struct stderr_capture capture;
	int r;

	r = check_device(error);
	if (r < 0)
		return r;

	buffer_printf(&options, "default_permissions,subtype=%s,fsname=", config->subtype);
	for (const char *c = config->source; *c; c++)
		buffer_printf(&options, "%s%c", *c == ',' || *c == '\\' ? "\\" : "", *c);
	if (config->options && *config->options)
		buffer_printf(&options, ",%s", config->options);
	r = buffer_status(&options);
	if (r < 0)
		return r;

	capture = capture_begin();
	compat_expect_leaks(true);
	session->connection = fuse_open_channel(config->point, (const char *)options.data);
	compat_expect_leaks(false);
	capture_end(capture, error);
	if (session->connection < 0)
		return -EPERM;

	error->message[0] = '\0';
	session->terms.device = device_at(AT_FDCWD, config->point);
	return 0;
}

/* Runs in a child process and gives its exit status: an errno, as 1 from fusermount3 is too. */
static int unmount_here(const char *point, bool lazy)
{
	if (umount2(point, UMOUNT_NOFOLLOW | (lazy ? MNT_DETACH : 0)) == 0)
		return 0;

	if (errno == EPERM)
		execlp(FUSERMOUNT, FUSERMOUNT, lazy ? "-uz" : "-u", "--", point, (char *)NULL);
	return errno;
}

/*
 * A daemon that waited on its own mount could not be killed: the request would
 * outlive the threads that answer it. So a child without the connection does this.
 */
static int unmount_in_child(const char *point, bool lazy)
{
	pid_t child = fork();
	int status;

	if (child < 0)
		return -errno;
	if (child == 0) {
		closefrom(3);
		_exit(unmount_here(point, lazy));
	}
	if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
		return -errno;
	return WIFEXITED(status) ? -WEXITSTATUS(status) : -EINTR;
}

int session_unmount(const char *point, bool lazy, struct session_error *error)
{
	struct stderr_capture capture = capture_begin();
	int r = unmount_in_child(point, lazy);

	capture_end(capture, error);
	if (r < 0 && strstr(error->message, strerror(EBUSY)))
		r = -EBUSY;
	if (r < 0 && !error->message[0])
		snprintf(error->message, sizeof(error->message), "%s", strerror(-r));
	return r;
}

void connection_detach(const char *point, dev_t device)
{
	int r;

	if (device_at(AT_FDCWD, point) != device)
		return;

	r = unmount_in_child(point, true);
	if (r < 0)
		fuse_log(FUSE_LOG_WARNING, "cannot unmount %s: %s\n", escape(point).text,
			 strerror(-r));
}

/* INIT can only lower the kernel's 128 KiB. */
void channel_widen_readahead(const struct session *session)
{
	char path[64];
	int fd;

	snprintf(path, sizeof(path), "/sys/class/bdi/%u:%u/read_ahead_kb",
		 major(session->terms.device), minor(session->terms.device));
	fd = open(path, O_WRONLY | O_CLOEXEC);
	if (fd >= 0) {
		dprintf(fd, "%zu\n", SESSION_IO_MAX / 1024);
		close(fd);
	}
}
