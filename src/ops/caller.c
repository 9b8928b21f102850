/* A request names only a user, a group and a thread; the rest is read from /proc. */
#include "ops/request.h"

#include <linux/capability.h>
#include <stdio.h>
#include <string.h>

DEFINE_CLEANUP(FILE, fclose)

/* The text after `label` in a thread's status, to free(); NULL if there is none. */
static char *status_field(pid_t thread, const char *label)
{
	CLEANUP(fclosep) FILE *status = NULL;
	CLEANUP(freep) char *line = NULL;
	size_t capacity = 0;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/status", thread);
	status = fopen(path, "re");
	while (status && getline(&line, &capacity, status) >= 0)
		if (strncmp(line, label, strlen(label)) == 0)
			return strdup(line + strlen(label));
	return NULL;
}

/* False if the thread is gone or hidden, or has borrowed credentials, as under overlayfs. */
static bool acts_as_itself(const struct fuse_ctx *ctx)
{
	CLEANUP(freep) char *ids = status_field(ctx->pid, "Uid:");
	const char *fsuid = ids ? strrchr(ids, '\t') : NULL;

	return fsuid && strtoul(fsuid, NULL, 10) == ctx->uid;
}

static bool in_our_user_namespace(pid_t thread)
{
	struct stat ours, theirs;
	char path[32];

	if (stat("/proc/self/ns/user", &ours) < 0)
		return errno == ENOENT;

	snprintf(path, sizeof(path), "/proc/%d/ns/user", thread);
	return stat(path, &theirs) == 0 && theirs.st_ino == ours.st_ino;
}

static bool has_capability(const struct fuse_ctx *ctx, unsigned capability)
{
	CLEANUP(freep) char *effective = NULL;

	if (!acts_as_itself(ctx))
		return ctx->uid == 0;

	effective = status_field(ctx->pid, "CapEff:");
	return effective && (strtoull(effective, NULL, 16) >> capability & 1) &&
	       in_our_user_namespace(ctx->pid);
}

static bool has_privilege(void *context, enum fs_privilege privilege)
{
	struct caller *caller = context;
	const struct fuse_ctx *ctx = fuse_req_ctx(caller->req);

	if (privilege == FS_PRIVILEGE_ADMIN)
		return has_capability(ctx, CAP_SYS_ADMIN);

	caller->lost_setid = !has_capability(ctx, CAP_FSETID);
	return !caller->lost_setid;
}

static bool in_group(void *context, gid_t gid)
{
	const struct caller *caller = context;
	CLEANUP(freep) char *groups = status_field(fuse_req_ctx(caller->req)->pid, "Groups:");
	char *end;

	for (const char *at = groups; at; at = end) {
		unsigned long group = strtoul(at, &end, 10);

		if (end == at)
			break;
		if (group == gid)
			return true;
	}
	return false;
}

const struct fs_caller *caller_init(struct caller *caller, fuse_req_t req)
{
	const struct fuse_ctx *ctx = fuse_req_ctx(req);

	*caller = (struct caller){ .req = req };
	caller->fs = (struct fs_caller){
		.uid = ctx->uid,
		.gid = ctx->gid,
		.umask = ctx->umask,
		.in_group = in_group,
		.has_privilege = has_privilege,
		.context = caller,
	};
	return &caller->fs;
}
