/* `lsmctl restart`, and the commands that a daemon's death has cut short. */
#include "control/job.h"

#include "base/clock.h"
#include "session/takeover.h"

#include <stdatomic.h>
#include <unistd.h>

/* Enough for those that only list something. */
#define OTHERS_WAIT_NS (2 * NS_PER_S)
#define OTHERS_POLL_US 2000

static bool is_alone(struct job *job)
{
	WITH_MUTEX(&job->control->jobs_mutex);

	return job->link.next == job->link.prev;
}

int command_restart(struct job *job)
{
	uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + OTHERS_WAIT_NS, none = 0;
	bool alone;
	int r = job_check_mounter(job, "restart it");

	if (r < 0)
		return r;

	while (!(alone = is_alone(job)) && clock_ns(CLOCK_MONOTONIC) < end_ns)
		usleep(OTHERS_POLL_US);
	if (!alone ||
	    !atomic_compare_exchange_strong(&job->control->restart_unique, &none, session_unique()))
		return job_explain(
			job, -EBUSY,
			"another lsmctl command is running; wait for it, or interrupt it");

	job->is_deferred = true;
	session_wake(volume_of(job->req)->session);
	return 0;
}

void control_answer_restart(struct control *control, struct session *session, uint64_t unique,
			    int result, const char *why)
{
	CLEANUP(buffer_release) struct buffer output = { 0 };
	struct fs_control_reply reply = { .result = result };

	if (why)
		fs_record_encode(&(struct fs_record){ FS_RECORD_ERROR, .words = { why } }, &output);
	if (!output.failed && output.size <= sizeof(reply.bytes)) {
		reply.size = (uint32_t)output.size;
		slice_copy_to(buffer_slice(&output), reply.bytes);
	}
	control->restart_unique = 0;
	session_answer_ioctl(
		session, unique,
		slice_of(&reply, offsetof(struct fs_control_reply, bytes) + reply.size));
}

/* Whether it can simply run again, so long as its caller has seen nothing of the first time. */
static bool is_repeatable(const struct job *job)
{
	switch (job->request->command) {
	case FS_COMMAND_CLONE:
	case FS_COMMAND_BRANCH_CREATE:
	case FS_COMMAND_BRANCH_DELETE:
		return true; /* by its receipt */
	case FS_COMMAND_FORK:
	case FS_COMMAND_RESTORE:
	case FS_COMMAND_BRANCH_MERGE:
	case FS_COMMAND_RENAME_SNAPSHOT:
	case FS_COMMAND_CHANGE_SLOT:
		return false;
	default:
		return !job->receipt->applied;
	}
}

/* A job's receipt is begun once it has been allowed. */
int job_admit(struct job *job, fuse_ino_t ino)
{
	int r;

	if (job->receipt && job->receipt->begun)
		return !job->receipt->reported && is_repeatable(job)
			       ? 0
			       : job_explain(job, -ECONNRESET,
					     "the daemon died meanwhile, and another has taken "
					     "over; see what was done, and try again");

	r = job_check_origin(job) ?: job_check_access(job, ino);
	if (r == 0 && job->receipt)
		job->receipt->begun = true;
	return r;
}

void job_note_output_taken(struct job *job)
{
	if (job->receipt && job->has_results)
		job->receipt->reported = true;
}
