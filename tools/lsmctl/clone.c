/* The command clone, and what `branch create` shares with it. */
#include "fs_snapshot.h"
#include "lsmctl/commands.h"
#include "lsmctl/output.h"
#include "lsmctl/target.h"

#include <libgen.h>
#include <unistd.h>

/* The daemon checks only that the caller owns the store, so the kernel is asked about modes. */
static int check_clone(const struct target *source, const char *directory, const char *destination)
{
	struct stat parent, existing;
	int r;

	if (stat(directory, &parent) == 0 && parent.st_dev != source->status.st_dev)
		return fail(-EXDEV,
			    "%s is on another mount than the source; name a place under %s, or use "
			    "`cp -a`",
			    escape(destination).text, escape(source->mount->point).text);
	if (source->status.st_ino == FS_SNAPSHOTS_INO)
		return fail(-EINVAL,
			    FS_SNAPSHOTS_NAME " cannot be cloned; name one snapshot in it");
	if (lstat(destination, &existing) == 0)
		return fail(-EEXIST, "%s exists already; name the new copy itself",
			    escape(destination).text);

	r = errno == ENOENT && access(directory, W_OK | X_OK) == 0 ? 0 : -errno;
	return r < 0 ? fail(r, "cannot create %s: %s", escape(destination).text, strerror(-r)) : 0;
}

int call_to_copy(struct call *call, const char *from, const char *to)
{
	CLEANUP(target_close) struct target source = { 0 };
	CLEANUP(target_close) struct target parent = { 0 };
	CLEANUP(freep) char *head = strdup(to);
	CLEANUP(freep) char *tail = strdup(to);
	const char *directory;
	int r;

	if (!head || !tail)
		return fail(-ENOMEM, "out of memory");

	directory = dirname(head);
	r = target_open(&source, from);
	if (r >= 0)
		r = check_clone(&source, directory, to);
	if (r >= 0)
		r = target_open(&parent, directory);
	if (r >= 0)
		r = target_write_back(&source);
	if (r < 0)
		return r;

	call->subject = from;
	call->request.numbers[0] = source.status.st_ino;
	call->request.numbers[1] = parent.status.st_ino;
	snprintf(call->request.name, sizeof(call->request.name), "%s", basename(tail));
	return target_call(&parent, call);
}

int run_clone(const struct arguments *arguments)
{
	struct call call = { .request.command = FS_COMMAND_CLONE,
			     .doing = "clone",
			     .phase = "cloning" };

	return call_to_copy(&call, arguments->operands[0], arguments->operands[1]);
}
