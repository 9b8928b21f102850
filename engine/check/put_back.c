/* Notes the files that were put back too late: after a repair had done without them. */
#include "check/check.h"
#include "db/aside.h"

static bool is_wanted(const struct recovery *recovery, const struct listed_file *file)
{
	const struct catalog *catalog = &recovery->catalog;
	const struct loss *loss =
		file->kind == FILE_TABLE ? loss_list_find(&catalog->losses, file->number) : NULL;

	if (file->kind == FILE_SEGMENT && file->number >= catalog->counters.replay_segment)
		return true;
	return (loss && loss->accepted_seq == 0) || catalog_find(catalog, file->kind, file->number);
}

int check_put_back(struct check *check)
{
	const struct listing *listing = &check->recovery->listing;
	const struct lsm_problem note = { LSM_SEVERITY_NOTE, LSM_PROBLEM_MISMATCH,
					  .affected = AFFECTS_NOTHING };
	int r = 0;

	for (size_t i = 0; i < listing->damaged_count && r == 0; i++) {
		const struct listed_file *file = &listing->damaged[i];

		if (listing_has(listing, file->kind, file->number) &&
		    !is_wanted(check->recovery, file))
			r = check_report(check,
					 &(struct file_identity){ .kind = file->kind,
								  .number = file->number },
					 note, ASIDE_UNUSED_FORMAT,
					 file_name_of(file->kind, file->number).text);
	}
	return r;
}
