/* The records of the file system as a whole, and the root. */
#include "check/passes.h"
#include "core/context.h"

/* Whether the keys, if there are any, show no sign of a file system. */
static bool is_foreign(struct checker *check)
{
	bool has_keys = false;

	for (unsigned tree = TREE_META; tree <= TREE_DATA; tree++) {
		CLEANUP(cursor_close) struct cursor cursor = { 0 };

		cursor_open(&cursor, check, tree, (struct lsm_iter_options){ 0 });
		for (; cursor_next(&cursor); has_keys = true)
			if (cursor.parsed && cursor.fields.kind != KEY_SUPERBLOCK)
				return false;
	}
	return has_keys;
}

int load_superblock(struct checker *check)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	int r = checker_get(check, key_of_kind(0, KEY_SUPERBLOCK), &value)
			? superblock_decode(slice_of_value(&value), &check->superblock)
			: -ENOENT;

	check->secret_is_new = false;
	check->has_secret = r == 0;
	if (r == 0 || r == -EPROTONOSUPPORT)
		return r;
	return is_foreign(check) && check->error == 0 ? -EMEDIUMTYPE : 0;
}

void check_superblock(struct checker *check)
{
	struct inode root = checker_new_inode(check, S_IFDIR);

	if (!check->has_secret && flaw(check, FLAW_SUPERBLOCK, about_nothing(),
				       "the superblock is missing or malformed")) {
		check->superblock = (struct superblock){ .version = FS_FORMAT_VERSION };
		checker_found(check, environment_secret(&check->options->store.environment,
							check->superblock.name_secret));
		superblock_encode(&check->superblock, checker_record(check));
		checker_put_record(check, key_of_kind(0, KEY_SUPERBLOCK));
		checker_commit(check);
		check->has_secret = check->secret_is_new = true;
	}

	check->highest_ino = MAX(check->highest_ino, FS_ROOT_INO);
	if (!check->survey.has_root && flaw(check, FLAW_INODE_MISSING, about_inode(FS_ROOT_INO),
					    "the directory's inode is missing")) {
		checker_put_inode(check, FS_ROOT_INO, &root);
		checker_commit(check);
	}
}

void check_lease(struct checker *check)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	struct fs_key key = key_of_kind(0, KEY_LEASE);
	uint64_t limit;
	bool mends;

	if (!checker_get(check, key, &value) || lease_decode(slice_of_value(&value), &limit) < 0) {
		mends = flaw(check, FLAW_LEASE, about_nothing(),
			     "the lease of inode numbers is missing or malformed");
	} else if (limit <= check->highest_ino) {
		mends = flaw(check, FLAW_LEASE, about_nothing(),
			     "inode numbers from %" PRIu64 " count as unused, but %" PRIu64
			     " is in use",
			     limit, check->highest_ino);
	} else {
		check->highest_leased = MAX(check->highest_leased, limit - 1);
		if (!check->snapshot)
			check->highest_ino = limit - 1;
		return;
	}

	if (mends) {
		check->highest_ino = MAX(check->highest_ino, check->highest_leased);
		lease_encode(check->highest_ino + 1, checker_record(check));
		checker_put_record(check, key);
		checker_commit(check);
	}
}

void check_orphans(struct checker *check)
{
	CLEANUP(cursor_close) struct cursor records = { 0 };
	uint64_t count = 0;

	if (check->survey.orphan_records == 0)
		return;

	cursor_open_kind(&records, check, 0, KEY_ORPHAN);
	while (cursor_next(&records)) {
		struct subject subject = about_inode(records.fields.ino);
		struct inode inode;
		bool exists;

		if (!records.parsed)
			continue;

		exists = checker_get_inode(check, subject.ino, &inode);
		if (exists && inode.links == 0)
			count++;
		else if (flaw(check, FLAW_ORPHAN_STALE, subject,
			      "it is listed as an orphan, but %s",
			      exists ? "has links" : "does not exist"))
			cursor_delete(&records);
	}
	if (count > 0 && !check->snapshot)
		note(check, "orphans", about_nothing(),
		     "deleted files that were still open: %" PRIu64 "; the next mount frees them",
		     count);
}

void check_counters(struct checker *check)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	const struct counters found = { check->survey.inodes, check->survey.data_bytes };
	struct fs_key key = key_of_kind(0, KEY_COUNTERS);
	struct counters stored;
	bool mends = false;

	if (!checker_get(check, key, &value) ||
	    counters_decode(slice_of_value(&value), &stored) < 0)
		mends = flaw(check, FLAW_COUNTERS, about_nothing(),
			     "the counters are missing or malformed");
	else if (stored.inodes != found.inodes || stored.data_bytes != found.data_bytes)
		mends = flaw(check, FLAW_COUNTERS, about_nothing(),
			     "the counters say %" PRIu64 " inodes and %" PRIu64
			     " bytes, not %" PRIu64 " and %" PRIu64,
			     stored.inodes, stored.data_bytes, found.inodes, found.data_bytes);

	if (mends) {
		counters_encode(&found, checker_record(check));
		checker_put_record(check, key);
		checker_commit(check);
	}
}
