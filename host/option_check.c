/* What the options must satisfy, beyond the form of each. */
#include "option_table.h"

#include "failure.h"
#include "lsm_remote.h"

static int check_remote(const struct remote_options *remote, struct lsm_error *error)
{
	if (remote->local_size > 0 && remote->local_size < MIB)
		return fail_with(error, -EINVAL, "local= must be at least 1M");
	if (remote->push_interval_ms == 0)
		return fail_with(error, -EINVAL, "push_interval= must be above 0");
	if (remote->transfers == 0 || remote->transfers > LSM_TRANSFERS_MAX)
		return fail_with(error, -EINVAL, "transfers= must be from 1 to %d",
				 LSM_TRANSFERS_MAX);
	if (remote->grace_ms / 1000 > UINT32_MAX - 1)
		return fail_with(error, -EINVAL, "grace= must be under 136 years");
	return 0;
}

static int check_following(const struct options *options, struct lsm_error *error)
{
	if (options->follow && options->snapshot[0])
		return fail_with(error, -EINVAL,
				 "follow cannot go with snapshot=, since a snapshot never changes; "
				 "leave one of them out");
	if ((options->follow || options->snapshot[0]) && !options->fs.lsm.read_only)
		return fail_with(error, -EINVAL, "%s is for a read-only mount; add -o ro",
				 options->follow ? "follow" : "snapshot=");
	if (options->follow_interval_ms == 0)
		return fail_with(error, -EINVAL, "follow_interval= must be above 0");
	return 0;
}

int options_check_values(const struct options *options, struct lsm_error *error)
{
	const struct lsm_options *lsm = &options->fs.lsm;
	int r;

	if (lsm->capacity > 0 && lsm->capacity < MIB)
		return fail_with(error, -EINVAL, "size= must be at least 1M, or 0 for no cap");
	if (lsm->zstd_level == 0 || lsm->zstd_level > LSM_ZSTD_LEVEL_MAX)
		return fail_with(error, -EINVAL, "zstd_level= must be from 1 to %d",
				 LSM_ZSTD_LEVEL_MAX);
	r = lsm_options_check(lsm, error) ?: check_remote(&options->remote, error);
	return r ?: check_following(options, error);
}

int options_check_together(const struct options *options, struct lsm_error *error)
{
	if (options->remote.local_size > 0 && !options->remote.url[0])
		return fail_with(error, -EINVAL,
				 "local= needs remote=, a place for what is evicted");
	if (options->supervise && options->fs.lsm.durability == LSM_DURABILITY_BUFFER)
		return fail_with(
			error, -EINVAL,
			"supervise cannot go with durability=buffer, since the next daemon "
			"would lack changes that programs have seen; leave one of them out");
	return options_check_values(options, error);
}
