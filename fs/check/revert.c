/*
 * Takes the newest version that is left of each key that a loss has made stale.
 *
 * An old version may contradict keys that could be read: a name that was changed since, or an
 * extent that was overwritten. The readable ones always win, so such a version is cut down or
 * deleted. The others need no write: they show once the loss is accepted.
 *
 * A first pass settles the names and finds the files concerned. Their paths are reported before a
 * second pass changes any contents, so that an interruption cannot hide what went back.
 */
#include "check/revert.h"

#include "format/order.h"
#include "lsm_check.h"

static void ino_set_add(struct checker *check, struct ino_set *set, uint64_t ino)
{
	if (set->count > 0 && set->items[set->count - 1] == ino)
		return;

	checker_found(check, ARRAY_RESERVE(set->items, set->capacity, set->count + 1));
	if (check->error == 0)
		set->items[set->count++] = ino;
}

static void ino_set_sort(struct ino_set *set)
{
	size_t last = 0;

	if (set->count == 0)
		return;

	qsort(set->items, set->count, sizeof(*set->items), compare_inos);
	for (size_t i = 1; i < set->count; i++)
		if (set->items[i] != set->items[last])
			set->items[++last] = set->items[i];
	set->count = last + 1;
}

static bool ino_set_has(const struct ino_set *set, uint64_t ino)
{
	return set->count > 0 && bsearch(&ino, set->items, set->count, sizeof(ino), compare_inos);
}

static void revert_release(struct revert *revert)
{
	revert->check->view.snapshot = NULL;
	lsm_snapshot_release(revert->sound);
	lsm_snapshot_release(revert->left);
	free(revert->reverted.items);
	free(revert->named_directories.items);
}

static int probe(struct revert *revert, unsigned tree, struct slice key)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	int r = lsm_find(revert->check->view.db, revert->sound, tree, key.data, key.size, &value);

	checker_found(revert->check, r);
	return r;
}

int revert_probe(struct revert *revert, struct fs_key key)
{
	return probe(revert, key.tree, slice_of(key.bytes, key.size));
}

void revert_note(struct revert *revert, uint64_t ino)
{
	if (!revert->reported)
		ino_set_add(revert->check, &revert->reverted, ino);
}

static void find_named_directories(struct revert *revert)
{
	CLEANUP(cursor_close) struct cursor meta = { 0 };

	cursor_open(&meta, revert->check, TREE_META,
		    (struct lsm_iter_options){ .bypass_cache = true });
	while (cursor_next(&meta)) {
		struct dir_bucket bucket;
		struct slice value;

		if (!meta.parsed || meta.fields.kind != KEY_DIR_BUCKET ||
		    !cursor_load(&meta, &value) || dir_bucket_decode(value, &bucket) < 0)
			continue;

		for (unsigned slot = 0; slot < DIR_BUCKET_SLOTS; slot++)
			if (bucket.slots[slot].ino != 0 && S_ISDIR(bucket.slots[slot].type))
				ino_set_add(revert->check, &revert->named_directories,
					    bucket.slots[slot].ino);
	}
	ino_set_sort(&revert->named_directories);
}

/* An entry is out of date if its back pointer is known to be gone, or its directory has a name. */
static void revert_bucket(struct revert *revert, struct cursor *stale)
{
	const struct key_fields *key = &stale->fields;
	struct checker *check = revert->check;
	struct dir_bucket bucket;
	struct slice value;
	bool changed = false;

	revert_note(revert, key->ino);
	if (!cursor_load(stale, &value) || dir_bucket_decode(value, &bucket) < 0)
		return;

	for (unsigned slot = 0; slot < DIR_BUCKET_SLOTS; slot++) {
		uint64_t ino = bucket.slots[slot].ino;
		struct fs_key link = key_of_link(ino, key->ino, cookie_of(key->hash, slot));

		if (ino == 0)
			continue;
		if (revert_probe(revert, link) != 0 &&
		    !ino_set_has(&revert->named_directories, ino)) {
			revert_note(revert, ino);
			continue;
		}
		bucket.slots[slot] = (struct dir_entry){ 0 };
		changed = true;
	}
	if (changed) {
		dir_bucket_put(check, key_of_dir_bucket(key->ino, key->hash), &bucket);
		checker_commit(check);
	}
}

/* An old ACL or capability must not come back to a file that is known to have none. */
static void revert_xattr(struct revert *revert, struct cursor *stale)
{
	uint32_t flag = inode_flag_of_xattr(stale->fields.name);
	struct inode inode;

	if (checker_get_inode(revert->check, stale->fields.ino, &inode) &&
	    (inode.xattr_names_size == 0 || (inode.flags & flag) != flag))
		cursor_delete(stale);
	else
		revert_note(revert, stale->fields.ino);
}

/* Back pointers, orphans and totals follow from the other keys, so later stages correct them. */
static void revert_key(struct revert *revert, struct cursor *stale)
{
	if (stale->fields.kind == KEY_EXTENT)
		revert_extent(revert, stale);
	else if (stale->fields.kind == KEY_INODE && revert->reported)
		revert_inode(revert, stale);
	else if (stale->fields.kind == KEY_INODE)
		revert_note(revert, stale->fields.ino);
	else if (stale->fields.kind == KEY_DIR_BUCKET && !revert->reported)
		revert_bucket(revert, stale);
	else if (stale->fields.kind == KEY_XATTR && !revert->reported)
		revert_xattr(revert, stale);
}

/* What is left, with the changes so far. */
static void look_again(struct revert *revert)
{
	lsm_snapshot_release(TAKE(revert->left));
	checker_found(revert->check, lsm_snapshot_new_stale(revert->check->view.db, &revert->left));
}

static void revert_tree(struct revert *revert, unsigned tree)
{
	struct checker *check = revert->check;
	const struct lost_ranges *lost = &check->unreadable[tree];

	look_again(revert);
	for (size_t i = 0; i < lost->count && check->error == 0; i++) {
		CLEANUP(cursor_close) struct cursor stale = { 0 };

		check->view.snapshot = revert->left;
		cursor_open_between(&stale, check, tree, buffer_slice(&lost->items[i].start),
				    buffer_slice(&lost->items[i].end));
		check->view.snapshot = revert->sound;
		while (cursor_next(&stale))
			if (stale.parsed && probe(revert, tree, stale.key) == -EUCLEAN)
				revert_key(revert, &stale);
	}
}

static void tell_of_inode(struct checker *check, uint64_t ino)
{
	static const struct fs_finding finding = {
		FS_FINDING_REPAIR, "reverted", .text = "may have gone back to an older version"
	};
	CLEANUP(buffer_release) struct buffer name = { 0 };
	CLEANUP(cursor_close) struct cursor links = { 0 };
	bool told = false;

	cursor_open_kind(&links, check, ino, KEY_LINK);
	while (cursor_next(&links)) {
		if (!links.parsed || !checker_follow(check, &links.fields, &name))
			continue;
		report(check, finding,
		       (struct subject){ ino, links.fields.parent, .name = buffer_slice(&name) });
		told = true;
	}
	if (!told)
		report(check, finding, about_inode(ino));
}

void revert_stale_keys(struct checker *check)
{
	CLEANUP(revert_release) struct revert revert = { .check = check };

	checker_found(check, lsm_snapshot_new(check->view.db, &revert.sound));
	check->view.snapshot = revert.sound;
	if (check->unreadable[TREE_META].count > 0)
		find_named_directories(&revert);

	revert_tree(&revert, TREE_DATA);
	revert_tree(&revert, TREE_META);

	look_again(&revert);
	check->view.snapshot = revert.left;
	ino_set_sort(&revert.reverted);
	for (size_t i = 0; i < revert.reverted.count && check->error == 0; i++)
		tell_of_inode(check, revert.reverted.items[i]);

	/* An old inode is fitted to the extents that it ends up with. */
	revert.reported = true;
	revert.ino = 0;
	revert_tree(&revert, TREE_DATA);
	revert_tree(&revert, TREE_META);
}
