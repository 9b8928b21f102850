/* One inode against its own keys. */
#include "attr/acl.h"
#include "attr/xattr.h"
#include "check/passes.h"

static void take_bad_value(struct checker *check, struct cursor *meta, const char *what)
{
	if (flaw(check, FLAW_BAD_VALUE, about_inode(meta->fields.ino), "%s is malformed", what))
		cursor_delete(meta);
}

static void take_inode(struct checker *check, struct member *member, struct cursor *meta)
{
	struct inode inode;
	struct slice value;

	if (!cursor_load(meta, &value) || inode_decode(value, &inode) < 0 ||
	    (member->ino == FS_ROOT_INO && !S_ISDIR(inode.mode))) {
		take_bad_value(check, meta, "the inode");
		return;
	}

	slice_copy_to(inode.target, member->target);
	inode.target.data = (const uint8_t *)member->target;
	member->inode = inode;
	member->present = true;
}

static void take_back_pointer(struct checker *check, struct member *member, struct cursor *meta)
{
	const struct key_fields *link = &meta->fields;

	if (lsm_iter_value(meta->iter)->size != 0)
		take_bad_value(check, meta, "a back pointer");

	check->highest_ino = MAX(check->highest_ino, link->parent);
	balance_add(&check->survey, -1, link, member->inode.mode & S_IFMT);
	member->names++;
	if (member->parent == 0 || link->parent == member->inode.parent) {
		member->parent = link->parent;
		member->cookie = link->cookie;
	}
}

static void take_xattr(struct checker *check, struct member *member, struct cursor *meta)
{
	uint32_t flag = inode_flag_of_xattr(meta->fields.name);
	size_t names_size = member->xattr_names_size + meta->fields.name.size + 1;
	struct slice value;

	if (!cursor_load(meta, &value) || value.size > FS_XATTR_VALUE_MAX ||
	    xattr_check_name(meta->fields.name) < 0 || names_size > FS_XATTR_LIST_MAX ||
	    (flag != 0 && flag != INODE_HAS_CAPABILITY && acl_check(value) <= 0)) {
		take_bad_value(check, meta, "an extended attribute");
		return;
	}

	member->xattr_names_size = (uint32_t)names_size;
	member->xattr_flags |= flag;
}

static void take_bucket(struct checker *check, struct member *member, struct cursor *meta)
{
	uint32_t hash = meta->fields.hash;
	struct bucket bucket;
	struct slice value;

	if (!cursor_load(meta, &value) || bucket_decode(value, &bucket) < 0) {
		take_bad_value(check, meta, "a bucket of entries");
		return;
	}
	if (!member->present)
		member_recreate(check, member, S_IFDIR);
	member->has_stray_buckets |= !S_ISDIR(member->inode.mode);

	for (unsigned slot = 0; slot < BUCKET_SLOTS; slot++) {
		const struct bucket_entry *entry = &bucket.slots[slot];
		struct key_fields link = { .ino = entry->ino, .parent = member->ino };

		if (entry->ino == 0)
			continue;

		link.cookie = cookie_of(hash, slot);
		balance_add(&check->survey, 1, &link, entry->type);
		if (entry->ino == FS_ROOT_INO ||
		    (check->has_secret &&
		     bucket_hash(check->superblock.name_secret, entry->name) != hash))
			balance_upset(&check->survey, entry->ino);

		check->highest_ino = MAX(check->highest_ino, entry->ino);
		member->entries++;
		member->subdirectories += S_ISDIR(entry->type);
	}
}

void member_take(struct checker *check, struct member *member, struct cursor *meta)
{
	if (meta->fields.kind == KEY_INODE)
		take_inode(check, member, meta);
	else if (meta->fields.kind == KEY_LINK)
		take_back_pointer(check, member, meta);
	else if (meta->fields.kind == KEY_XATTR)
		take_xattr(check, member, meta);
	else
		take_bucket(check, member, meta);
}

void member_recreate(struct checker *check, struct member *member, uint32_t type)
{
	member->inode = checker_new_inode(check, type);
	member->present = member->is_new = true;
	member->dirty = flaw(check, FLAW_INODE_MISSING, about_inode(member->ino),
			     "the %s's inode is missing", S_ISDIR(type) ? "directory" : "file");
}

void member_disown(struct checker *check, const struct member *member, enum key_kind kind)
{
	struct fs_key start = key_of_kind(member->ino, kind);
	struct fs_key end = kind == KEY_EXTENT ? key_of_kind(member->ino + 1, kind)
					       : key_of_kind(member->ino, kind + 1);
	const char *what = kind == KEY_EXTENT   ? "extents, but is not a regular file"
			   : kind == KEY_BUCKET ? "entries, but is not a directory"
						: "extended attributes, but no inode";

	if (!flaw(check, FLAW_STRAY_KEYS, about_inode(member->ino), "it has %s", what))
		return;

	lsm_batch_delete_range(check->batch, start.tree, start.bytes, start.size, end.bytes,
			       end.size);
	checker_commit(check);
}

static void check_xattr_summary(struct checker *check, struct member *member)
{
	struct inode *inode = &member->inode;
	struct subject subject = about_inode(member->ino);
	uint32_t missing = inode->flags & INODE_XATTR_FLAGS & ~member->xattr_flags;

	if (inode->xattr_names_size == member->xattr_names_size &&
	    (inode->flags & INODE_XATTR_FLAGS) == member->xattr_flags)
		return;

	if (missing & INODE_HAS_ACCESS_ACL) {
		if (!flaw(check, FLAW_XATTR_LOST, subject,
			  "its ACL is missing, so only its owner can keep access"))
			return;
		/* The mode alone may allow what the ACL forbade. */
		inode->mode &= ~(uint32_t)(S_IRWXG | S_IRWXO);
	} else if (missing != 0 || inode->xattr_names_size > member->xattr_names_size) {
		if (!flaw(check, FLAW_XATTR_LOST, subject, "extended attributes are missing"))
			return;
	} else if (!member->is_new && !flaw(check, FLAW_XATTR_SUMMARY, subject,
					    "the inode leaves out some extended attributes")) {
		return;
	}

	inode->xattr_names_size = member->xattr_names_size;
	inode->flags = (inode->flags & ~(uint32_t)INODE_XATTR_FLAGS) | member->xattr_flags;
	member->dirty |= !member->is_new;
}

static void check_counts(struct checker *check, struct member *member)
{
	struct inode *inode = &member->inode;
	struct subject subject = about_inode(member->ino);
	bool is_directory = S_ISDIR(inode->mode);
	uint64_t parent = member->ino == FS_ROOT_INO ? FS_ROOT_INO : member->parent;
	uint32_t links = (uint32_t)MIN(is_directory ? 2 + member->subdirectories : member->names,
				       UINT32_MAX);

	if (parent != 0 && inode->links != links &&
	    flaw(check, FLAW_LINK_COUNT, subject, "its link count is %" PRIu32 ", not %" PRIu32,
		 inode->links, links)) {
		inode->links = links;
		member->dirty = true;
	}
	if (is_directory && inode->entries != member->entries &&
	    flaw(check, FLAW_ENTRY_COUNT, subject, "it counts %" PRIu64 " entries but has %" PRIu64,
		 inode->entries, member->entries)) {
		inode->entries = member->entries;
		member->dirty = true;
	}
	if (is_directory && parent != 0 && inode->parent != parent &&
	    flaw(check, FLAW_PARENT, subject, "its \"..\" is inode %" PRIu64 ", not %" PRIu64,
		 inode->parent, parent)) {
		inode->parent = parent;
		member->dirty = true;
	}
}

void member_finish(struct checker *check, struct member *member)
{
	struct survey *survey = &check->survey;

	check->highest_ino = MAX(check->highest_ino, member->ino);
	if (!member->present) {
		if (member->xattr_names_size > 0)
			member_disown(check, member, KEY_XATTR);
		return;
	}

	if (member->has_stray_buckets)
		member_disown(check, member, KEY_BUCKET);
	check_xattr_summary(check, member);
	check_reachable(check, member);
	if (!member->is_new)
		check_counts(check, member);
	if (member->dirty) {
		checker_put_inode(check, member->ino, &member->inode);
		checker_commit(check);
	}

	survey->has_root |= member->ino == FS_ROOT_INO;
	survey->inodes++;
	survey->data_bytes += member->inode.data_bytes;
}
