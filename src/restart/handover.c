#include "restart/handover.h"

#include "fs_key.h"
#include "log/log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

/* Of every record, so that there is room for the fields of later releases. Holes cost nothing. */
#define RECORD_SIZE ((size_t)4 << 20)

_Static_assert(sizeof(struct handover_record) <= RECORD_SIZE, "the record fits its file");

static int map_record(struct handover *handover, int fd)
{
	void *record = mmap(NULL, sizeof(struct handover_record), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_POPULATE, fd, 0);

	if (record == MAP_FAILED)
		return -errno;

	*handover = (struct handover){ .record = record, .fd = fd };
	return 0;
}

int handover_create(struct handover *handover)
{
	int fd = memfd_create("lsmfs-handover", MFD_CLOEXEC), r;

	if (fd < 0)
		return -errno;

	r = ftruncate(fd, RECORD_SIZE) < 0 ? -errno : map_record(handover, fd);
	if (r < 0) {
		close(fd);
		return r;
	}
	memcpy(handover->record->magic, HANDOVER_MAGIC, sizeof(handover->record->magic));
	handover->record->version = HANDOVER_VERSION;
	return 0;
}

static bool is_kept(const struct handover *handover, int fd)
{
	for (size_t i = 0; i < HANDOVER_DESCRIPTORS; i++)
		if (handover->record->descriptors[i] == fd)
			return true;
	return fd == handover->fd;
}

static void set_descriptor_flags(const struct handover *handover, int flags)
{
	fcntl(handover->fd, F_SETFD, flags);
	for (size_t i = 0; i < HANDOVER_DESCRIPTORS; i++)
		if (handover->record->descriptors[i] != 0)
			fcntl(handover->record->descriptors[i], F_SETFD, flags);
}

/* A stray descriptor of the connection would keep callers waiting when the mount has ended. */
static void close_strays(const struct handover *handover)
{
	int highest = handover->fd;

	for (size_t i = 0; i < HANDOVER_DESCRIPTORS; i++)
		highest = MAX(highest, handover->record->descriptors[i]);
	for (int fd = STDERR_FILENO + 1; fd < highest; fd++)
		if (!is_kept(handover, fd))
			close(fd);
	closefrom(highest + 1);
}

int handover_adopt(struct handover *handover, const char *fd)
{
	int number = (int)strtol(fd, NULL, 10), r;
	char magic[sizeof(handover->record->magic)];

	if (pread(number, magic, sizeof(magic), 0) != sizeof(magic) ||
	    memcmp(magic, HANDOVER_MAGIC, sizeof(magic)) != 0 ||
	    lseek(number, 0, SEEK_END) != (off_t)RECORD_SIZE)
		return log_error(-EINVAL, "that flag is lsmfs's own; use `lsmctl restart`");

	r = map_record(handover, number);
	if (r < 0)
		return log_error(r, "cannot take the mount over: %s", strerror(-r));
	if (handover->record->phase == HANDOVER_STARTING)
		log_copy_errors(handover->record->failure, sizeof(handover->record->failure));
	if (handover->record->version != HANDOVER_VERSION)
		return log_error(-EPROTONOSUPPORT,
				 "cannot take a mount over from a later release; unmount it, then "
				 "mount it again");

	if (handover->record->descriptors[HANDOVER_MASTER_KEY] != 0)
		fs_key_guard_process();
	prctl(PR_SET_NAME, "lsmfs");
	set_descriptor_flags(handover, FD_CLOEXEC);
	close_strays(handover);
	if (handover->record->detached)
		log_to_syslog();
	return 0;
}

void handover_release(struct handover *handover)
{
	if (!handover->record)
		return;

	for (size_t i = 0; i < HANDOVER_DESCRIPTORS; i++)
		if (handover->record->descriptors[i] != 0 &&
		    !(handover->dropped_connection && i <= HANDOVER_CLONE))
			close(handover->record->descriptors[i]);
	munmap(TAKE(handover->record), sizeof(struct handover_record));
	close(handover->fd);
}

int handover_keep(struct handover *handover, enum handover_descriptor which, int fd)
{
	int kept = fd < 0 ? 0 : fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);

	if (kept < 0)
		return -errno;

	handover->record->descriptors[which] = kept;
	return 0;
}

void handover_drop_connection(struct handover *handover)
{
	for (size_t i = 0; i <= HANDOVER_CLONE && !handover->dropped_connection; i++)
		if (handover->record->descriptors[i] != 0)
			close(handover->record->descriptors[i]);
	handover->dropped_connection = true;
}

int handover_put_secret(struct handover *handover, enum handover_descriptor which,
			struct slice secret)
{
	int ends[2], r;

	if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends) < 0)
		return -errno;

	r = send(ends[0], secret.data, secret.size, MSG_DONTWAIT) < 0
		    ? -errno
		    : handover_keep(handover, which, ends[1]);
	if (r == 0 && which == HANDOVER_CREDENTIALS)
		r = handover_keep(handover, HANDOVER_CREDENTIALS_INLET, ends[0]);
	close(ends[0]);
	close(ends[1]);
	return r;
}

int handover_replace_credentials(struct handover *handover, struct slice secret)
{
	const int32_t *descriptors = handover->record->descriptors;

	while (recv(descriptors[HANDOVER_CREDENTIALS], NULL, 0, MSG_DONTWAIT) >= 0)
		continue;
	return send(descriptors[HANDOVER_CREDENTIALS_INLET], secret.data, secret.size,
		    MSG_DONTWAIT) < 0
		       ? -errno
		       : 0;
}

ssize_t handover_get_secret(const struct handover *handover, enum handover_descriptor which,
			    void *buffer, size_t size)
{
	int fd = handover->record->descriptors[which];
	ssize_t whole = fd != 0 ? recv(fd, buffer, size, MSG_PEEK | MSG_DONTWAIT | MSG_TRUNC) : 0;

	return whole < 0 ? -errno : (size_t)whole > size ? -EMSGSIZE : whole;
}

int handover_open_self(void)
{
	int fd = open("/proc/self/exe", O_PATH | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

int handover_exec(const struct handover *handover, int program, const char *role)
{
	char name[] = "lsmfs", flag[64];
	/* The paths are only for whoever lists processes. */
	char *arguments[] = { name, flag, handover->record->store, handover->record->point, NULL };
	int r;

	snprintf(flag, sizeof(flag), "--%s=%d", role, handover->fd);
	set_descriptor_flags(handover, 0);
	/* A script's interpreter opens it by its descriptor. */
	fcntl(program, F_SETFD, 0);
	fexecve(program, arguments, environ);

	r = -errno;
	fcntl(program, F_SETFD, FD_CLOEXEC);
	set_descriptor_flags(handover, FD_CLOEXEC);
	return r;
}
