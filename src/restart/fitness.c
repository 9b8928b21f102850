#include "restart/fitness.h"

#include "base/escape.h"
#include "failure.h"
#include "log/log.h"
#include "lsm_check.h"

#include <errno.h>
#include <fcntl.h>

static bool leads_to(int directory, const char *name, int fd)
{
	struct stat named, held;

	return fd <= 0 || (fstatat(directory, name, &named, 0) == 0 && fstat(fd, &held) == 0 &&
			   named.st_dev == held.st_dev && named.st_ino == held.st_ino);
}

bool fitness_is_displaced(const char *store, const int locks[2])
{
	return !leads_to(AT_FDCWD, store, locks[0]) || !leads_to(locks[0], "LOCK", locks[1]);
}

static int log_problem(void *store, const struct lsm_problem *problem)
{
	if (problem->severity == LSM_SEVERITY_ERROR)
		log_line(LOG_WARNING, "%s: %s: %s", escape(*(const char **)store).text,
			 escape(problem->file).text, escape(problem->text).text);
	return 0;
}

int fitness_mend(struct fs *fs, const char *store, struct lsm_error *error)
{
	struct lsm_verify_options how = {
		.recovery_only = true,
		.on_problem = log_problem,
		.context = (void *)&store,
	};
	struct lsm_verify_result result;
	int r = lsm_scrub(fs_store(fs), &how, &result);

	if (r < 0)
		return fail_with(error, r,
				 "its store cannot be checked (%s); the old daemon goes on",
				 lsm_strerror(r));
	if (!result.opens)
		return fail_with(
			error, -EUCLEAN,
			"its store is damaged and would not open again, so the old daemon goes on; "
			"run `lsmctl scrub`, and copy out what you need before you unmount");
	return 0;
}
