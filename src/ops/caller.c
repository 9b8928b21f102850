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

static bool capable_in_own_namespace(pid_t thread, unsigned capability)
{
	CLEANUP(freep) char *effective = status_field(thread, "CapEff:");

	return effective && (strtoull(effective, NULL, 16) >> capability & 1);
}

static bool has_capability(const struct fuse_ctx *ctx, unsigned capability)
{
	if (!acts_as_itself(ctx))
		return ctx->uid == 0;

	return capable_in_own_namespace(ctx->pid, capability) && in_our_user_namespace(ctx->pid);
}

/* Each line of `map` has the first id of a range inside the namespace, ours for it, and a count. */
static bool namespace_maps(pid_t thread, const char *map, uint32_t id)
{
	CLEANUP(fclosep) FILE *ranges = NULL;
	char path[32], line[64];

	snprintf(path, sizeof(path), "/proc/%d/%s", thread, map);
	ranges = fopen(path, "re");
	while (ranges && fgets(line, sizeof(line), ranges)) {
		char *at = line;
		uint64_t fields[3];

		for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
			fields[i] = strtoull(at, &at, 10);
		if (id >= fields[1] && id - fields[1] < fields[2])
			return true;
	}
	return false;
}

static bool keeps_setid_of(void *context, uid_t uid, gid_t gid)
{
	const struct caller *caller = context;
	const struct fuse_ctx *ctx = fuse_req_ctx(caller->req);

	return acts_as_itself(ctx) && capable_in_own_namespace(ctx->pid, CAP_FSETID) &&
	       namespace_maps(ctx->pid, "uid_map", uid) && namespace_maps(ctx->pid, "gid_map", gid);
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
		.keeps_setid_of = keeps_setid_of,
		.context = caller,
	};
	return &caller->fs;
}
