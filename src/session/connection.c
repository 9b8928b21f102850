#include "session/connection.h"

#include "session/session.h"
#include "session/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

/* The kernel refuses a read into less than the largest write and its headers. */
#define REQUEST_MAX (SESSION_IO_MAX + 8192)

int connection_resend(int connection)
{
	struct fuse_out_header notice = { .len = sizeof(notice), .error = NOTIFY_RESEND };

	return write(connection, &notice, sizeof(notice)) < 0 ? -errno : 0;
}

int connection_clone(int connection)
{
	int clone = open("/dev/fuse", O_RDWR | O_CLOEXEC), r;

	if (clone < 0)
		return -errno;
	if (ioctl(clone, FUSE_DEV_IOC_CLONE, &connection) == 0)
		return clone;

	r = -errno;
	close(clone);
	return r;
}

void connection_refuse(int connection, int timeout_ms)
{
	CLEANUP(freep) uint8_t *request = malloc(REQUEST_MAX);

	/* A caller that is killed takes its request back, perhaps between the poll and the read. */
	fcntl(connection, F_SETFL, O_NONBLOCK);
	poll(&(struct pollfd){ .fd = connection, .events = POLLIN }, 1, timeout_ms);
	while (request && read(connection, request, REQUEST_MAX) > 0) {
		struct fuse_out_header answer = { sizeof(answer), -ENOTCONN,
						  header_of(request).unique };

		/* It fails for those that take no answer. */
		if (write(connection, &answer, sizeof(answer)) < 0)
			continue;
	}
}

bool connection_has_ended(int connection)
{
	struct pollfd event = { .fd = connection };

	return poll(&event, 1, 0) > 0 && (event.revents & POLLERR);
}
