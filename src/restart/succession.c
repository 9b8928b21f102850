#include "restart/succession.h"

#include "base/escape.h"
#include "control/control.h"
#include "failure.h"
#include "fs_store.h"
#include "log/log.h"
#include "restart/fitness.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

/* Programs stand still for this long at most, if a restart is then refused. */
#define PAUSE_LIMIT_MS 5000

/* The path as it was run. Its links are not resolved, since an upgrade may turn them. */
static void find_program(char ret[PATH_MAX])
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): that is how the kernel passes it */
	const char *path = (const char *)getauxval(AT_EXECFN);
	CLEANUP(freep) char *directory = path[0] == '/' ? NULL : getcwd(NULL, 0);

	snprintf(ret, PATH_MAX, "%s%s%s", directory ?: "", directory ? "/" : "", path);
}

void succession_init(struct succession *succession)
{
	struct handover_record *record = succession->handover.record;

	succession->engine.taken_over = record != NULL;
	if (!record) {
		find_program(succession->program);
		return;
	}

	succession->detached = record->detached;
	succession->in_utab = record->in_utab;
}

static const int *locks_of(const struct succession *succession)
{
	const struct handover_record *record = succession->handover.record;

	static_assert(HANDOVER_LOCK_FILE == HANDOVER_LOCK_DIRECTORY + 1, "as in lsm_handover");
	return record ? &record->descriptors[HANDOVER_LOCK_DIRECTORY] : succession->engine.locks;
}

int succession_configure(struct succession *succession, struct session_config *config)
{
	struct handover_record *record = succession->handover.record;
	int fd = record->descriptors[HANDOVER_CLONE] ?: record->descriptors[HANDOVER_CONNECTION];

	/* The open takes no lock, and says by itself that a store is absent. */
	if (access(record->store, F_OK) == 0 &&
	    fitness_is_displaced(record->store, locks_of(succession)))
		return log_error(-ESTALE, "%s is no longer the store that was mounted",
				 escape(record->store).text);

	config->terms = &record->terms;
	config->crashed = &record->crashed;
	if (record->supervised)
		config->hooks = receipts_hooks(&record->receipts);

	config->connection = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	return config->connection < 0 ? log_error(-EMFILE, "cannot take %s over: %s",
						  escape(record->point).text, strerror(errno))
				      : 0;
}

int succession_inherit(struct succession *succession, struct volume *volume)
{
	struct handover_record *record = succession->handover.record;
	int r;

	/* The kernel and the programs would go on as if those changes were there. */
	if (!volume->states &&
	    lsm_sequence(fs_store(volume->fs)) < record->receipts.answered_sequence)
		return log_error(-EUCLEAN,
				 "%s lacks changes that programs have seen: its log is damaged, or "
				 "an older copy has taken its place",
				 escape(record->store).text);

	receipts_settle(&record->receipts, volume->fs);
	volume->counts_may_be_high = record->deaths > 0;
	volume->control->restarts =
		record->restarts + (record->restart_unique && !record->restart_failed);
	volume->control->deaths = record->deaths;

	r = fs_inherit_lookups(volume->fs, record->descriptors[HANDOVER_LOOKUPS]);
	return r < 0 ? log_error(r, "cannot take over the open files of %s: %s",
				 escape(record->point).text, strerror(-r))
		     : 0;
}

static void refuse_restart(struct volume *volume, uint64_t unique, int r, const char *why)
{
	log_line(LOG_WARNING, "%s was not restarted: %s", escape(volume->control->point).text,
		 escape(why).text);
	control_answer_restart(volume->control, volume->session, unique, r, why);
}

static void report_restart(struct handover_record *record, struct volume *volume)
{
	uint64_t unique = record->restart_unique;
	struct lsm_error error;

	if (record->restart_failed) {
		describe(&error, "%s did not start (%s); the old daemon goes on", record->program,
			 record->restart_failure);
		refuse_restart(volume, unique, -ENOEXEC, error.message);
	} else if (unique != 0) {
		record->restarts++;
		log_line(LOG_INFO, "restarted %s as release " LSMFS_VERSION,
			 escape(record->point).text);
		control_answer_restart(volume->control, volume->session, unique, 0, NULL);
	}
	record->restart_unique = 0;
	record->restart_failed = false;
}

int succession_start(struct succession *succession, struct volume *volume)
{
	struct handover_record *record = succession->handover.record;
	struct aftermath *aftermath = aftermath_new(&record->receipts, volume->fs, volume->session);
	int r = aftermath ? session_pause(volume->session, 0) : -ENOMEM;

	/* The threads are started first, since from the first request on there is no way back. */
	if (r == 0)
		r = session_start(volume->session);
	if (r < 0)
		return log_error(r, "cannot serve %s: %s", escape(record->point).text,
				 strerror(-r));

	log_copy_errors(NULL, 0);
	record->phase = HANDOVER_SERVING;
	report_restart(record, volume);
	session_resume(volume->session);
	r = session_run_errand(volume->session, aftermath_clear, aftermath);
	return r < 0 ? log_error(r, "cannot serve %s: %s", escape(record->point).text, strerror(-r))
		     : 0;
}

static bool copy_text(char *to, size_t size, const char *text)
{
	return (size_t)snprintf(to, size, "%s", text) < size;
}

static int keep_descriptors(struct succession *succession, const struct volume *volume)
{
	struct handover *handover = &succession->handover;
	int lookups = memfd_create("lsmfs-lookups", MFD_CLOEXEC);

	if (lookups < 0)
		return -errno;

	handover->record->descriptors[HANDOVER_LOOKUPS] = lookups;
	return handover_keep(handover, HANDOVER_CONNECTION, session_descriptor(volume->session))
		       ?: handover_keep(handover, HANDOVER_LOCK_DIRECTORY,
					succession->engine.locks[0])
		       ?: handover_keep(handover, HANDOVER_LOCK_FILE, succession->engine.locks[1]);
}

static int make_record(struct succession *succession, const struct volume *volume)
{
	struct handover_record *record;
	int r = handover_create(&succession->handover);

	if (r < 0)
		return r;

	record = succession->handover.record;
	record->supervised = succession->supervised;
	record->terms = *session_terms(volume->session);
	if (!copy_text(record->program, sizeof(record->program), succession->program) ||
	    !copy_text(record->store, sizeof(record->store), volume->store) ||
	    !copy_text(record->point, sizeof(record->point), volume->control->point) ||
	    !copy_text(record->options, sizeof(record->options), volume->options))
		return -ENAMETOOLONG;
	return keep_descriptors(succession, volume);
}

static int fill_record(struct succession *succession, const struct volume *volume, uint64_t synced)
{
	struct handover *handover = &succession->handover;
	int r = 0;

	if (!succession_is_heir(succession))
		r = make_record(succession, volume)
			    ?: succession->bequeath(succession->context, handover);
	if (r != 0)
		return r;

	handover->record->receipts.answered_sequence = synced;
	return fs_bequeath_lookups(volume->fs, handover->record->descriptors[HANDOVER_LOOKUPS]);
}

static void serve_on(struct succession *succession, struct volume *volume)
{
	if (succession_is_heir(succession)) {
		succession->handover.record->phase = HANDOVER_SERVING;
		succession->handover.record->restart_unique = 0;
	} else {
		handover_release(&succession->handover);
	}
	session_resume(volume->session);
}

int succession_prepare(struct succession *succession, struct volume *volume,
		       struct lsm_error *error)
{
	uint64_t sequence;
	int r;

	/* The first sync leaves little for the second, during which programs wait. */
	r = fs_sync(volume->fs);
	if (r == 0 && session_pause(volume->session, PAUSE_LIMIT_MS) < 0)
		return fail_with(error, -EBUSY,
				 "some requests took more than %d s; try again later",
				 PAUSE_LIMIT_MS / 1000);

	sequence = lsm_sequence(fs_store(volume->fs));
	if (r < 0 || fs_sync(volume->fs) < 0)
		r = fail_with(error, -EIO,
			      "the store cannot be written; unmount it and run lsmfsck");
	else if ((r = fill_record(succession, volume, sequence)) < 0)
		describe(error, "its state cannot be saved: %s", strerror(-r));
	if (r < 0)
		serve_on(succession, volume);
	return r;
}

int succession_leave(struct succession *succession, struct volume *volume, struct lsm_error *error)
{
	struct handover_record *record = succession->handover.record;
	int self, r;

	record->detached = succession->detached;
	record->in_utab = succession->in_utab;
	record->daemon = getpid();
	record->phase = HANDOVER_LEAVING;
	if (record->supervisor != 0 && record->supervisor == getppid())
		_exit(EXIT_SUCCESS);

	r = self = handover_open_self();
	if (self >= 0) {
		r = handover_exec(&succession->handover, self, HANDOVER_AS_SUPERVISOR);
		close(self);
	}
	serve_on(succession, volume);
	return fail_with(error, r, "no supervisor can be started: %s", strerror(-r));
}

/* Nobody would be there to answer while the program is read. */
static int check_program(const struct succession *succession, const struct volume *volume,
			 struct lsm_error *error)
{
	const struct handover_record *record = succession->handover.record;
	const char *program = record ? record->program : succession->program;
	CLEANUP(freep) char *canonical = NULL;
	int r = fs_path_within(program, volume->control->point)
			? 0
			: fs_path_canonical(program, &canonical);

	if (r == 0 && (!canonical || fs_path_within(canonical, volume->control->point)))
		return fail_with(error, -EDEADLK, "%s lies within the mount; unmount it instead",
				 program);
	if (r == 0 && access(program, X_OK) < 0)
		r = -errno;
	return r < 0 ? fail_with(error, r, "%s cannot be run (%s); the old daemon goes on", program,
				 strerror(-r))
		     : 0;
}

static int check_store(const struct succession *succession, const struct volume *volume,
		       struct lsm_error *error)
{
	if (succession->check_bucket)
		return succession->check_bucket(succession->context, error);
	if (fitness_is_displaced(volume->store, locks_of(succession)))
		return fail_with(
			error, -ESTALE,
			"%s was moved, deleted or replaced, so the old daemon goes on; put it "
			"back, or copy out what you need before you unmount",
			volume->store);
	return fitness_mend(volume->fs, volume->store, error);
}

void succession_restart(struct succession *succession, struct volume *volume)
{
	uint64_t unique = volume->control->restart_unique;
	struct lsm_error error;
	int r = check_program(succession, volume, &error)
			?: check_store(succession, volume, &error)
			?: succession_prepare(succession, volume, &error);

	if (r == 0) {
		succession->handover.record->restart_unique = unique;
		r = succession_leave(succession, volume, &error);
	}
	refuse_restart(volume, unique, r, error.message);
}

void succession_end(struct succession *succession)
{
	if (!succession->handover.record)
		return;

	succession->handover.record->phase = HANDOVER_CLOSING;
	handover_drop_connection(&succession->handover);
}
