/* The command that changes the key slots. */
#include "control/job.h"

int command_change_slot(struct job *job)
{
	const struct fs_control_request *request = job->request;
	struct fs_slot_change change = {
		.action = (enum fs_slot_action)MIN(request->numbers[0], FS_SLOT_REMOVE + 1),
		.number = (unsigned)MIN(request->numbers[1], LSM_SLOTS_MAX),
	};
	struct lsm_error error = { "" };
	int r;

	if (change.action > FS_SLOT_REMOVE || request->data_size != sizeof(change.recipe))
		return -EINVAL;

	memcpy(&change.recipe, request->data, sizeof(change.recipe));
	r = fs_slot_change_apply(&change, fs_store(job->fs), &error);
	fs_slot_change_wipe(&change);
	if (r < 0)
		return job_explain(job, r, error.message);
	return job_emit(job, &(struct fs_record){ FS_RECORD_SLOT, .numbers = { change.number } });
}
