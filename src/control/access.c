/* Who may run which command, by the rules in fs_control.h. */
#include "control/job.h"

#include "base/lock.h"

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

static bool is_within_reach(const struct fs_control_request *request, fuse_ino_t ino)
{
	switch (request->command) {
	case FS_COMMAND_SYNC:
		return true;
	case FS_COMMAND_CLONE:
	case FS_COMMAND_LAYOUT:
		return ino == FS_ROOT_INO || ino == request->numbers[0];
	default:
		return ino == FS_ROOT_INO;
	}
}

int job_check_access(struct job *job, fuse_ino_t ino)
{
	const struct fs_control_request *request = job->request;
	uint64_t changed = request->command == FS_COMMAND_CLONE ? request->numbers[1] : FS_ROOT_INO;

	if (!is_within_reach(request, ino))
		return job_explain(
			job, -EACCES,
			"this mount shows only a part of the file system; use a full one");
	if (!fs_command_writes(request->command) ||
	    take_proof(job->control, request->ticket, changed))
		return 0;

	return job_explain(job, -EROFS,
			   request->command == FS_COMMAND_PUSH
				   ? "it is read-only, and a store must remember its pushes; use a "
				     "writable mount, or unmount it and push the store"
				   : "it is read-only; use a writable mount");
}
