/* Who may run which command, by the rules in fs_control.h. */
#include "control/job.h"

#include "base/lock.h"
#include "fs_store.h"

#include <fcntl.h>
#include <libgen.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

bool control_note_proof(fuse_req_t req, fuse_ino_t ino, const char *name)
{
	struct control *control = volume_of(req)->control;
	size_t size = strlen(FS_CONTROL_PROOF_PREFIX);

	if (strncmp(name, FS_CONTROL_PROOF_PREFIX, size) != 0 || !caller_is_owner(req))
		return false;

	WITH_MUTEX(&control->jobs_mutex);
	control->proofs[control->proof_count++ % PROOFS_MAX] =
		(struct write_proof){ .ticket = strtoull(name + size, NULL, 16), .ino = ino };
	return true;
}

static bool take_proof(struct control *control, uint64_t ticket, uint64_t ino)
{
	WITH_MUTEX(&control->jobs_mutex);

	for (struct write_proof *proof = control->proofs; proof < control->proofs + PROOFS_MAX;
	     proof++) {
		if (proof->ino != 0 && proof->ino == ino && proof->ticket == ticket) {
			proof->ino = 0;
			return true;
		}
	}
	return false;
}

/* Returns 1, 0, or -errno for a caller that /proc does not show us. */
static int shares_mount_namespace(const struct job *job)
{
	struct stat ours, theirs;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/ns/mnt", fuse_req_ctx(job->req)->pid);
	if (stat("/proc/self/ns/mnt", &ours) < 0 || stat(path, &theirs) < 0)
		return -errno;
	return ours.st_ino == theirs.st_ino;
}

/* The lsmctl of release 0.1 sends no proof, and needs none where every mount is writable. */
static bool sees_only_writable_mounts(const struct job *job)
{
	CLEANUP(fs_mounts_release) struct fs_mounts mounts = { 0 };
	const struct fs_mount *own;

	if (shares_mount_namespace(job) <= 0 || fs_mounts_read(&mounts) < 0)
		return false;

	own = fs_mounts_at(&mounts, job->control->point);
	if (!own || strcmp(own->store, volume_of(job->req)->store) != 0)
		return false;

	for (size_t i = 0; i < mounts.count; i++)
		if (mounts.items[i].device == own->device && mounts.items[i].read_only)
			return false;
	return true;
}

static bool is_within_reach(const struct fs_control_request *request, fuse_ino_t ino)
{
	switch (request->command) {
	case FS_COMMAND_SYNC:
	case FS_COMMAND_ORIGIN:
		return true;
	case FS_COMMAND_CLONE:
	case FS_COMMAND_BRANCH_CREATE:
	case FS_COMMAND_BRANCH_DELETE:
	case FS_COMMAND_FETCH:
	case FS_COMMAND_LAYOUT:
	case FS_COMMAND_REWRITE:
		return ino == FS_ROOT_INO || ino == request->numbers[0];
	default:
		return ino == FS_ROOT_INO;
	}
}

/* The inode that the proof of a command goes to. */
static uint64_t changed_inode(const struct fs_control_request *request)
{
	if (request->command == FS_COMMAND_REWRITE)
		return request->numbers[0];
	return fs_command_sets_entry(request->command) ? request->numbers[1] : FS_ROOT_INO;
}

int job_check_access(struct job *job, fuse_ino_t ino)
{
	const struct fs_control_request *request = job->request;

	if (!is_within_reach(request, ino))
		return job_explain(
			job, -EACCES,
			"this mount shows only a part of the file system; use a full one");
	if (!fs_command_writes(request->command) ||
	    take_proof(job->control, request->ticket, changed_inode(request)) ||
	    (ino == FS_ROOT_INO && sees_only_writable_mounts(job)))
		return 0;

	return job_explain(job, -EROFS,
			   request->command == FS_COMMAND_PUSH
				   ? "it is read-only, and a store must remember its pushes; use a "
				     "writable mount, or unmount it and push the store"
				   : "it is read-only; use a writable mount");
}

int job_check_mounter(struct job *job, const char *deed)
{
	uid_t caller = fuse_req_ctx(job->req)->uid;
	char why[128];

	if (caller == 0 || caller == geteuid())
		return 0;

	snprintf(why, sizeof(why), "only root or the user who mounted it may %s", deed);
	return job_explain(job, -EPERM, why);
}

/* Whether `path` under `root` is the directory that it is for us, and on a writable mount. */
static bool is_shared_and_writable(int root, const char *path)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT };
	struct stat ours, theirs;
	struct statvfs mount;
	bool shared;
	int fd = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));

	if (fd < 0)
		return false;

	shared = stat(path, &ours) == 0 && fstat(fd, &theirs) == 0 &&
		 ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino &&
		 fstatvfs(fd, &mount) == 0 && !(mount.f_flag & ST_RDONLY);
	close(fd);
	return shared;
}

int job_check_destination(struct job *job, const char *path)
{
	pid_t thread = fuse_req_ctx(job->req)->pid;
	char name[PATH_MAX];
	bool allowed;
	int root;

	if (shares_mount_namespace(job) != 0)
		return 0;

	snprintf(name, sizeof(name), "/proc/%d/root", thread);
	root = open(name, O_PATH | O_CLOEXEC);
	snprintf(name, sizeof(name), "%s", path);
	allowed = root >= 0 &&
		  is_shared_and_writable(root, access(name, F_OK) == 0 ? name : dirname(name));
	if (root >= 0)
		close(root);

	return allowed ? 0
		       : job_explain(
				 job, -EXDEV,
				 "the daemon runs in another mount namespace; choose a writable "
				 "directory that has the same path there");
}
