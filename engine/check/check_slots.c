/* Verifies the two copies of the key slots, and mends them for a scrub or a repair. */
#include "check/repair.h"
#include "keys/unlock.h"

#include <stdio.h>

struct slot_audit {
	struct slot_files files;
	struct slot_list list; /* what both should hold */
};

static int audit_slots(const struct check *check, struct slot_audit *audit)
{
	const struct slot_list *newest;
	int r;

	if (!check->result.locked)
		return keyring_audit(db_keyring(check->db), &audit->files, &audit->list);

	r = slot_files_read_fitting(db_env(check->db)->storage, &audit->files,
				    check->recovery->error);
	newest = r == 0 ? slot_files_newest(&audit->files) : NULL;
	audit->list = newest ? *newest : (struct slot_list){ 0 };
	return r;
}

/* What is wrong with a copy, or NULL. */
static const char *judge_copy(const struct slot_audit *audit, size_t number)
{
	const struct slot_copy *copy = &audit->files.copies[number];

	/* A store whose key is kept elsewhere has neither. */
	if (copy->error == -ENOENT)
		return audit->list.generation > 0 ? "is missing" : NULL;
	if (copy->error < 0)
		return copy->error == -EIO ? "cannot be read" : "is damaged";
	return slot_copy_holds(copy, &audit->list) ? NULL
						   : "lacks the last change of the key slots";
}

static int report_copies(struct check *check, const struct slot_audit *audit, const char *outcome,
			 bool is_mended)
{
	int r = 0;

	for (size_t i = 0; i < SLOT_COPIES && r == 0; i++) {
		struct lsm_problem problem = error_of(LSM_PROBLEM_KEYS, 0, AFFECTS_NOTHING);
		const char *phrase = judge_copy(audit, i);
		char text[256];

		if (!phrase)
			continue;

		/* A crash between the two copies leaves this, and the next open ends it. */
		if (audit->files.copies[i].error == 0)
			problem.severity = LSM_SEVERITY_NOTE;
		problem = check_after_mending(check, problem, is_mended);
		snprintf(text, sizeof(text), "%s%s", phrase, outcome);
		problem.repairable = audit->list.generation > 0;
		problem.file = slot_file_names[i];
		problem.text = text;
		r = check_deliver(check, &problem);
	}
	return r;
}

int check_slots(struct check *check)
{
	struct slot_audit audit;

	if (!db_keyring(check->db) && !check->result.locked)
		return 0;
	return audit_slots(check, &audit) ?: report_copies(check, &audit, "", false);
}

int scrub_slots(struct check *check)
{
	const struct env *env = db_env(check->db);
	struct slot_audit audit;
	char outcome[160];
	int r;

	/* Without the lock, another process may be changing them. */
	if (!db_keyring(check->db) || env->options.unlocked)
		return 0;

	r = audit_slots(check, &audit);
	if (r < 0 || (!judge_copy(&audit, 0) && !judge_copy(&audit, 1)))
		return r;
	if (audit.list.generation == 0)
		return report_copies(check, &audit, "; add a key slot before the store is closed",
				     false);

	r = env_writable(env) ?: keyring_mend(db_keyring(check->db));
	snprintf(outcome, sizeof(outcome), "; %s: %s", r == 0 ? "mended" : "not mended",
		 r == 0 ? "written anew from memory" : lsm_strerror(r));
	return report_copies(check, &audit, outcome, r == 0);
}

int repair_slots(struct repair *repair)
{
	struct keyring *keyring = db_keyring(repair->check.db);
	struct slot_audit audit;
	int r = keyring ? audit_slots(&repair->check, &audit) : 0;

	if (r < 0 || !keyring || audit.list.generation == 0 ||
	    (audit.files.copies[0].error == 0 && audit.files.copies[1].error == 0))
		return r;

	/* The rest of the repair has the reserve, and tries again. */
	r = keyring_mend(keyring);
	if (r == -ENOSPC)
		return 0;

	for (size_t i = 0; i < SLOT_COPIES && r == 0; i++)
		if (audit.files.copies[i].error < 0)
			r = repair_tell_healed(repair, slot_file_names[i], LSM_SOURCE_NONE,
					       "is written anew");
	return r;
}
