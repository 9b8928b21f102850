/* The commands that concern object storage. */
#include "control/job.h"

#include "remote_access.h"

static int emit_result(struct job *job, struct lsm_objects *objects,
		       const struct lsm_transfer_result *result)
{
	struct lsm_object_traffic traffic;
	int r = job_emit(job, &(struct fs_record){
				      FS_RECORD_PUSHED,
				      .numbers = { result->committed, result->files, result->bytes,
						   result->moved_files, result->moved_bytes,
						   result->deleted_objects },
			      });

	if (r < 0)
		return r;

	objects->ops->traffic(objects, &traffic);
	return job_emit(job, &(struct fs_record){
				     FS_RECORD_TRAFFIC,
				     .numbers = { traffic.requests, traffic.sent_bytes,
						  traffic.received_bytes },
			     });
}

int command_push(struct job *job)
{
	const struct fs_control_request *request = job->request;
	CLEANUP(remote_access_release) struct remote_access access = { 0 };
	struct lsm_transfer_result result;
	struct lsm_error error = { "" };
	int r;

	/* The request names files, which the daemon reads with its own rights. */
	r = job_check_mounter(job, "push it");
	if (r < 0)
		return r;
	if (volume_of(job->req)->read_only)
		return job_explain(job, -EROFS,
				   "it is read-only, and a store must remember its pushes; unmount "
				   "it, and push the store");
	if (request->data_size > sizeof(request->data))
		return -EINVAL;

	remote_access_init(&access, NULL, NULL);
	access.remote.transfer.takeover = request->numbers[0];
	access.remote.transfer.grace_s =
		request->numbers[1] != UINT64_MAX ? request->numbers[1] : job->control->grace_s;
	r = remote_access_import(&access, slice_of(request->data, request->data_size), S3_KEYS,
				 &error);
	if (r == 0 && remote_is_directory(access.remote.objects->url)) {
		r = job_check_destination(job, access.remote.objects->url);
		if (r != 0)
			return r;
	}
	if (r == 0)
		r = lsm_push(fs_store(job->fs), access.remote.objects, &access.remote.transfer,
			     job_progress, job, &result, &error);
	return r != 0 ? job_explain(job, r, error.message)
		      : emit_result(job, access.remote.objects, &result);
}

struct waiter {
	struct job *job;
	bool warned;
};

/* The wait goes on through failures, so the caller hears of the first. */
static int keep_posted(void *context, uint64_t done, uint64_t total)
{
	struct waiter *waiter = context;
	struct lsm_remote_status status;
	int r = 0;

	lsm_remote_status(fs_store(waiter->job->fs), &status);
	if (status.error != 0 && !waiter->warned) {
		waiter->warned = true;
		r = job_emit(waiter->job, &(struct fs_record){ FS_RECORD_NOTICE,
							       .words = { status.cause.message } });
	}
	return r < 0 ? r : job_progress(waiter->job, done, total);
}

int command_await_push(struct job *job)
{
	struct waiter waiter = { .job = job };
	struct lsm_remote_status status;
	struct lsm_error error = { "" };
	int r;

	lsm_remote_status(fs_store(job->fs), &status);
	if (!status.pushing && !status.fenced)
		return job_explain(job, -EINVAL,
				   "it is not mounted with remote=; `lsmctl push` pushes it once");

	r = fs_sync(job->fs);
	if (r == 0)
		r = lsm_remote_wait(fs_store(job->fs),
				    (unsigned)MIN(job->request->numbers[0], UINT_MAX), keep_posted,
				    &waiter, &error);
	return r != 0 ? job_explain(job, r, error.message) : 0;
}
