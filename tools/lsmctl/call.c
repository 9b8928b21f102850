/* One thread waits in FS_CONTROL_RUN, while the main one reads and shows the output. */
#include "common/progress.h"
#include "lsmctl/output.h"
#include "lsmctl/target.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <sys/random.h>
#include <sys/xattr.h>
#include <time.h>
#include <unistd.h>

/* How long to wait for the end of a command that the daemon does not know yet, or any more. */
#define JOIN_WAIT_NS 2000000

struct exchange {
	int root;
	union fs_control_page page;
	int error; /* of the ioctl itself */
};

struct listener {
	const struct call *call;
	struct buffer stream; /* the start of a record */
	struct progress progress;
	struct lsm_error why;
	int error; /* the first of ours; later output is dropped */
};

static void exchange(struct exchange *exchange, unsigned long command)
{
	exchange->error = ioctl(exchange->root, command, &exchange->page) < 0 ? -errno : 0;
}

static void *run_main(void *argument)
{
	exchange(argument, FS_CONTROL_RUN);
	return NULL;
}

static int show(struct listener *listener, const struct fs_record *record)
{
	const struct call *call = listener->call;

	if (record->kind == FS_RECORD_PROGRESS) {
		progress_show(&listener->progress, call->phase ? call->phase : "working",
			      record->numbers[0], record->numbers[1]);
		return 0;
	}
	if (record->kind == FS_RECORD_ERROR) {
		snprintf(listener->why.message, sizeof(listener->why.message), "%s",
			 record->words[0]);
		return 0;
	}

	progress_clear(&listener->progress);
	if (record->kind == FS_RECORD_NOTICE) {
		complain("still trying: %s", escape(record->words[0]).text);
		return 0;
	}
	return call->on_record ? call->on_record(call->context, record) : 0;
}

static int take(struct listener *listener, const struct fs_control_reply *reply)
{
	struct buffer *stream = &listener->stream;
	struct fs_record record;
	struct slice rest;
	int r;

	if (reply->size > sizeof(reply->bytes))
		return -EBADMSG;

	buffer_append(stream, slice_of(reply->bytes, reply->size));
	if (stream->failed)
		return -ENOMEM;

	rest = buffer_slice(stream);
	while ((r = fs_record_decode(&rest, &record)) > 0 && (r = show(listener, &record)) >= 0)
		continue;
	if (rest.size > 0)
		memmove(stream->data, rest.data, rest.size);
	stream->size = rest.size;
	return r;
}

static void listen_to(struct listener *listener, const struct exchange *exchange)
{
	if (listener->error == 0 && exchange->error == 0)
		listener->error = take(listener, &exchange->page.reply);
}

static bool join_soon(pthread_t thread)
{
	struct timespec end;

	clock_gettime(CLOCK_REALTIME, &end);
	end.tv_nsec += JOIN_WAIT_NS;
	end.tv_sec += end.tv_nsec / (long)NS_PER_S;
	end.tv_nsec %= (long)NS_PER_S;
	return pthread_timedjoin_np(thread, NULL, &end) == 0;
}

/* The call always fails. If it has not reached the daemon, that will refuse the command. */
static void prove_writable(const struct target *target, int root,
			   const struct fs_control_request *request)
{
	char name[sizeof(FS_CONTROL_PROOF_PREFIX) + 2 * sizeof(request->ticket)];

	snprintf(name, sizeof(name), FS_CONTROL_PROOF_PREFIX "%" PRIx64, request->ticket);
	if (fs_command_sets_entry(request->command) || request->command == FS_COMMAND_REWRITE)
		removexattr(target->path, name);
	else if (!target->mount->read_only)
		fremovexattr(root, name);
}

static int converse(const struct target *target, int root, struct listener *listener)
{
	struct fs_control_request request = listener->call->request;
	struct exchange run = { .root = root }, read = { .root = root };
	pthread_t thread;
	int r;

	request.version = FS_CONTROL_VERSION;
	if (getentropy(&request.ticket, sizeof(request.ticket)) < 0)
		return -errno;

	if (fs_command_writes(request.command))
		prove_writable(target, root, &request);

	run.page.request = request;
	r = -pthread_create(&thread, NULL, run_main, &run);
	if (r < 0)
		return r;

	while (!join_soon(thread)) {
		do {
			read.page.request = request;
			exchange(&read, FS_CONTROL_READ);
			listen_to(listener, &read);
		} while (read.error == 0 && read.page.reply.result == 0);
	}
	listen_to(listener, &run);
	if (run.error < 0 || listener->error < 0)
		return run.error < 0 ? run.error : listener->error;
	return run.page.reply.result;
}

static const char *cause_of(const struct call *call, int r)
{
	if (r == -ENOENT && call->request.command == FS_COMMAND_DIFF)
		return "there is no such snapshot; `lsmctl snapshot list` shows those there are";
	if (r == -EPROTONOSUPPORT || r == -ENOTTY)
		return "the daemon is of another version; mount the store again";
	if (r == -EUCLEAN)
		return "the store is damaged; unmount it and run lsmfsck";
	if (r == -ESTALE)
		return "a file has been deleted; `lsmctl events` says if it was one of the store's";
	return strerror(-r);
}

static bool is_stranger(const struct target *target)
{
	struct exchange probe = { target->root, .page.request.version = FS_CONTROL_VERSION };

	exchange(&probe, FS_CONTROL_READ);
	return probe.error == -EPERM;
}

/* Any other kind of file would keep the ioctl from the daemon. */
static int open_subject(const char *path)
{
	struct stat status;

	if (stat(path, &status) < 0 || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
		return -1;
	return open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

int target_call(const struct target *target, const struct call *call)
{
	struct listener listener = { .call = call };
	int fd = target_open_whole(target), r;

	if (fd < 0 && call->subject)
		fd = open_subject(call->subject);

	progress_init(&listener.progress);
	r = converse(target, fd >= 0 ? fd : target->root, &listener);
	if (fd >= 0)
		close(fd);
	progress_clear(&listener.progress);
	buffer_release(&listener.stream);
	if (r >= 0 || (r == -EOPNOTSUPP && call->is_optional))
		return 0;
	if (r == -EPERM && is_stranger(target))
		return refuse_stranger(target->mount->point);

	return fail(
		r, "%s: cannot %s: %s", escape(target->mount->point).text, call->doing,
		escape(listener.why.message[0] ? listener.why.message : cause_of(call, r)).text);
}
