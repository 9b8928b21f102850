#include "session/takeover.h"

#include "base/thread.h"
#include "session/session_private.h"
#include "session/wire.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/uio.h>
#include <unistd.h>

/* The name is looked up again, and stays in place meanwhile. Before Linux 6.2 it is dropped. */
#define EXPIRE_ONLY 1

const struct connection_terms *session_terms(const struct session *session)
{
	return &session->terms;
}

int session_descriptor(const struct session *session)
{
	return session->connection;
}

void session_wake(struct session *session)
{
	eventfd_write(session->woken, 1);
}

void session_answer_ioctl(struct session *session, uint64_t unique, struct slice output)
{
	struct {
		struct fuse_out_header header;
		struct fuse_ioctl_out ioctl;
	} head = { .header = { (uint32_t)(sizeof(head) + output.size), .unique = unique } };
	struct iovec parts[] = { { &head, sizeof(head) }, { (void *)output.data, output.size } };

	if (writev(session->connection, parts, ARRAY_SIZE(parts)) < 0 && errno != ENOENT)
		fuse_log(FUSE_LOG_WARNING, "cannot answer lsmctl: %s\n", strerror(errno));
}

struct errand {
	struct session *session;
	void (*run)(void *argument);
	void *argument;
};

static void *errand_main(void *argument)
{
	struct errand errand = *(struct errand *)argument;

	free(argument);
	errand.run(errand.argument);
	pool_end_dependent(&errand.session->pool);
	return NULL;
}

int session_run_errand(struct session *session, void (*run)(void *), void *argument)
{
	struct errand *errand = malloc(sizeof(*errand));
	pthread_t thread;
	int r = errand ? pool_begin_dependent(session) : -ENOMEM;

	if (r != 0) {
		free(errand);
		return r;
	}

	*errand = (struct errand){ session, run, argument };
	r = quiet_thread_start(&thread, errand_main, errand, NULL);
	if (r != 0) {
		pool_end_dependent(&session->pool);
		free(errand);
		return r;
	}
	pthread_detach(thread);
	return 0;
}

bool session_kernel_has(struct session *session, uint64_t ino)
{
	int r = pool_begin_dependent(session);

	if (r < 0)
		return true;

	r = notify_inode(session, ino, -1, 0);
	pool_end_dependent(&session->pool);
	return r != -ENOENT;
}

/* These fail only where the kernel has nothing cached. */
void session_expire_inode(struct session *session, uint64_t ino, bool contents)
{
	notify_inode(session, ino, contents ? 0 : -1, 0);
}

bool session_expire_all_names(struct session *session)
{
	struct fuse_out_header notice = { .len = sizeof(notice), .error = NOTIFY_INC_EPOCH };

	return write(session->connection, &notice, sizeof(notice)) >= 0;
}

bool session_can_expire_all_names(const struct session *session)
{
	struct fuse_init_in init;

	memcpy(&init, session->terms.init + sizeof(struct fuse_in_header), sizeof(init));
	return init.minor >= MINOR_WITH_EPOCH;
}

/* Where a request's first name lies after its header, or -1 if it makes or removes none. */
static int name_offset(uint32_t opcode)
{
	switch (opcode) {
	case FUSE_SYMLINK:
	case FUSE_UNLINK:
	case FUSE_RMDIR:
		return 0;
	case FUSE_MKNOD:
		return sizeof(struct fuse_mknod_in);
	case FUSE_MKDIR:
		return sizeof(struct fuse_mkdir_in);
	case FUSE_CREATE:
		return sizeof(struct fuse_create_in);
	case FUSE_LINK:
		return sizeof(struct fuse_link_in);
	case FUSE_RENAME:
		return sizeof(struct fuse_rename_in);
	case FUSE_RENAME2:
		return sizeof(struct fuse_rename2_in);
	default:
		return -1;
	}
}

unsigned session_changes_max(void)
{
	return lane_slots(LANE_WRITE) + lane_slots(LANE_SETATTR) + lane_slots(LANE_CHANGE) +
	       lane_slots(LANE_COMMAND);
}

struct session_request request_describe(const struct lane_entry *entry)
{
	struct fuse_in_header header = header_of(entry->request);
	bool has_names = name_offset(header.opcode) >= 0;

	return (struct session_request){
		.unique = header.unique & ~UNIQUE_RESENT,
		.resent = header.unique & UNIQUE_RESENT,
		.may_change = entry->kind == LANE_WRITE || entry->kind == LANE_SETATTR ||
			      entry->kind == LANE_CHANGE || header.opcode == FUSE_IOCTL,
		.is_command = header.opcode == FUSE_IOCTL,
		.is_tmpfile = header.opcode == OPCODE_TMPFILE,
		.head = slice_of(entry->request,
				 has_names ? MIN(entry->size, SESSION_REQUEST_HEAD_MAX) : 0),
	};
}

void session_expire_names(struct session *session, struct slice head)
{
	/* With room for the ends of two names, wherever the head was cut off. */
	uint8_t request[SESSION_REQUEST_HEAD_MAX + 2] = { 0 };
	const uint8_t *arguments = request + sizeof(struct fuse_in_header);
	struct fuse_in_header header;
	uint64_t new_parent;
	const char *name;

	memcpy(request, head.data, MIN(head.size, SESSION_REQUEST_HEAD_MAX));
	header = header_of(request);
	if (name_offset(header.opcode) < 0)
		return;

	name = (const char *)arguments + name_offset(header.opcode);
	notify_entry(session, header.nodeid, name, EXPIRE_ONLY);
	if (header.opcode == FUSE_RENAME || header.opcode == FUSE_RENAME2) {
		memcpy(&new_parent, arguments, sizeof(new_parent));
		notify_entry(session, new_parent, name + strlen(name) + 1, EXPIRE_ONLY);
	}
}
