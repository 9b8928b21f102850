/* The end of a trial: the repair, what it says, and how much is lost. */
#include "fs/sim/trial.h"

#include "fs_check.h"

#include <inttypes.h>
#include <stdio.h>

/* Inodes beside those with keys in a lost block: its two neighbours, and the filter's errors. */
#define BLOCK_LOSS_SLACK 3

/* What the runs of a repair have told the user. */
struct account {
	struct trial *trial;
	uint64_t *named; /* the inodes whose paths it gave */
	size_t named_count, named_capacity;
	bool went_back, lost_snapshots;
	struct lsm_error problem; /* the first of the latest run */
};

static void account_release(struct account *account)
{
	free(account->named);
}

static void on_finding(void *context, const struct fs_finding *finding)
{
	struct account *account = context;

	if (account->trial->verbose)
		printf("  %d %s, inode %" PRIu64 ", file %s, snapshot %s: %s\n", finding->level,
		       finding->code, finding->ino, finding->file ?: "-", finding->snapshot ?: "-",
		       finding->text);
	if (finding->level == FS_FINDING_PROBLEM && account->problem.message[0] == '\0')
		snprintf(account->problem.message, sizeof(account->problem.message), "%s in %s: %s",
			 finding->code,
			 finding->file
				 ?: finding->snapshot ? "a snapshot"
						      : "the tree",
			 finding->text);

	account->trial->lost_superblock |= strcmp(finding->code, "superblock") == 0;

	/* Nobody hears what is said after the crash. */
	if (finding->level != FS_FINDING_REPAIR || account->trial->image)
		return;

	if (finding->path) {
		assert_ok(ARRAY_RESERVE(account->named, account->named_capacity,
					account->named_count + 1));
		account->named[account->named_count++] = finding->ino;
	}
	account->went_back |= strstr(finding->text, "files may have gone back") != NULL;
	account->lost_snapshots |= strstr(finding->text, "snapshots are lost") != NULL;
}

static struct fs_check_result check(struct account *account, enum fs_repair repair)
{
	struct fs_check_options options = {
		.store = trial_options(account->trial).lsm,
		.repair = repair,
		.on_finding = on_finding,
		.context = account,
	};
	struct fs_check_result result = { 0 };
	struct lsm_error error;

	account->problem.message[0] = '\0';
	if (trial_ok(account->trial) && fs_check("simulated", &options, &result, &error) < 0)
		trial_fail(account->trial, "the check comes to no verdict: %s", error.message);
	return result;
}

static void expect_clean(struct account *account)
{
	if (check(account, FS_REPAIR_NONE).problems > 0)
		trial_fail(account->trial, "the check finds %s", account->problem.message);
}

static bool is_named(const struct account *account, uint64_t ino)
{
	for (size_t i = 0; i < account->named_count; i++)
		if (account->named[i] == ino)
			return true;
	return false;
}

static bool is_accounted_for(const struct account *account, const struct piece *piece)
{
	const struct harms *harms = &account->trial->harms;
	bool lost_manifest = harms_include(harms, TARGET_MANIFESTS);

	if (account->went_back && (lost_manifest || harms_include(harms, TARGET_LOG)))
		return true;
	/* Other damage may have hidden how far back the end of the log took it. */
	if (piece->view == 0 && account->trial->log_ends_early && harms->count > 1)
		return true;
	if (piece->view > 0)
		return lost_manifest && account->lost_snapshots;
	return is_named(account, piece->ino) ||
	       (piece->child != 0 && is_named(account, piece->child));
}

/* A name whose inode is lost goes from the listing. The entry, never readable, answers for that. */
static bool follows_from_entry(const struct readable *found, const struct piece *listing)
{
	struct piece entry = { listing->view, listing->ino, PIECE_ENTRY, .detail = 0 };

	if (listing->kind != PIECE_LISTING || listing->state != PIECE_DIFFERENT)
		return false;
	for (; entry.detail < MODEL_NAMES; entry.detail++)
		if (readable_find(found, &entry)->state == PIECE_DIFFERENT)
			return true;
	return false;
}

static void judge_piece(struct account *account, const struct piece *piece)
{
	struct trial *trial = account->trial;
	const struct piece *before = readable_find(&trial->readable, piece);
	bool was_right = before && before->state == PIECE_SAME && before->has_path;

	if (piece->kind == PIECE_COUNTS && piece->state == PIECE_DIFFERENT)
		was_right = false;
	if (was_right && (piece->state != PIECE_SAME || !piece->has_path))
		trial_fail(trial, "it has spread: %s", piece_describe(piece).message);
	if (!piece->has_path)
		return;

	if (piece->state == PIECE_UNREADABLE && piece->view == 0 && piece->kind < PIECE_DATA)
		trial_fail(trial, "still %s", piece_describe(piece).message);
	if (piece->state == PIECE_DIFFERENT && !is_accounted_for(account, piece))
		trial_fail(trial, "it did not say that %s", piece_describe(piece).message);
	trial->counts->named_differences += piece->state == PIECE_DIFFERENT && piece->view == 0 &&
					    is_named(account, piece->ino);
}

static void judge(struct account *account)
{
	struct trial *trial = account->trial;
	struct readable found = { 0 };

	if (!trial_read(trial, trial->sim->storage, &found))
		trial_fail(trial, "the store is refused");
	for (size_t i = 0; i < found.count && trial_ok(trial); i++)
		if (!follows_from_entry(&found, &found.pieces[i]))
			judge_piece(account, &found.pieces[i]);

	readable_release(&trial->readable);
	trial->readable = found;
	trial->refused = false;
}

bool trial_repair(struct trial *trial)
{
	CLEANUP(account_release) struct account account = { .trial = trial };
	bool has_problems;

	trial_begin_step(trial, "the repair");
	if (random_one_in(&trial->random, 2))
		trial_plan_crash(trial, 1U << (2 + random_below(&trial->random, 6)));
	has_problems = check(&account, FS_REPAIR_ALL).problems > 0;
	if (trial_crash(trial)) {
		trial_begin_step(trial, "an interrupted repair");
		check(&account, FS_REPAIR_ALL);
		trial->counts->interrupted_repairs++;
	}
	trial->counts->repairs += has_problems;

	expect_clean(&account);
	judge(&account);
	trial_expect_small_loss(trial, &trial->readable, true);
	if (!has_problems || !trial_open(trial))
		return has_problems;

	trial_begin_step(trial, "work on the repaired store");
	trial_expect_service(trial);
	trial_close(trial);
	judge(&account);
	expect_clean(&account);
	return true;
}

/* ---- How much is lost ---- */

/* A name is lost with its inode, and the counts with the names, so those are left out. */
static size_t count_harmed_inodes(const struct readable *readable, unsigned view)
{
	uint64_t last = 0;
	size_t count = 0;

	for (size_t i = 0; i < readable->count; i++) {
		const struct piece *piece = &readable->pieces[i];

		if (piece->view != view || piece->state == PIECE_SAME || piece->ino == last ||
		    piece->kind == PIECE_ENTRY || piece->kind == PIECE_COUNTS ||
		    piece->kind == PIECE_LISTING)
			continue;
		last = piece->ino;
		count++;
	}
	return count;
}

static void expect_whole(struct trial *trial, const struct readable *readable, unsigned view,
			 const char *reason)
{
	for (size_t i = 0; i < readable->count; i++)
		if (readable->pieces[i].view == view && readable->pieces[i].state != PIECE_SAME)
			trial_fail(trial, "though %s, %s", reason,
				   piece_describe(&readable->pieces[i]).message);
}

/* Whether all that it struck can be worked out from the rest. */
static bool is_redundant(const struct harms *harms, const struct harm *harm, bool repaired)
{
	if (harm->target == TARGET_TABLE)
		return repaired && harm->kind == HARM_FLIP && harm->part != BLOCK_DATA &&
		       harm->part != BLOCK_FRAGMENTS;
	return harm->target == TARGET_RESERVE ||
	       (harm->target == TARGET_MANIFEST && !harms_include(harms, TARGET_MANIFESTS));
}

void trial_expect_small_loss(struct trial *trial, const struct readable *readable, bool repaired)
{
	const struct harms *harms = &trial->harms;
	const struct harm *first = harms->items;
	uint64_t seq_min = UINT64_MAX; /* of all that is gone */

	for (const struct harm *harm = first; harm < first + harms->count; harm++)
		if (!is_redundant(harms, harm, repaired))
			seq_min = MIN(seq_min, harm->seq_min);

	for (unsigned view = 0; view < VIEWS; view++) {
		size_t harmed = count_harmed_inodes(readable, view);

		if (!trial->models[view])
			continue;
		if (seq_min == UINT64_MAX) {
			expect_whole(trial, readable, view, "no key or value was struck");
		} else if (view > 0 && trial->store->sequences[view - 1] < seq_min) {
			expect_whole(trial, readable, view, "it is older than the table");
			trial->counts->older_snapshots++;
		} else if (harms->count == 1 && first->kind == HARM_FLIP && first->keys > 0) {
			if (harmed > first->keys + BLOCK_LOSS_SLACK)
				trial_fail(trial,
					   "%" PRIu32 " keys have cost %zu inodes of view %u",
					   first->keys, harmed, view);
			trial->counts->blocks_bounded++;
		}
	}
}
