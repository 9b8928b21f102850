/*
 * Whether everything hangs from the root. It does if every inode but the orphans
 * and the bases has a name, each directory has only one, and their parents form no cycle.
 */
#include "check/passes.h"
#include "format/order.h"

enum {
	UNVISITED,
	ON_PATH,
	SETTLED,
};

static void remember_directory(struct checker *check, const struct walked_inode *walked)
{
	struct survey *survey = &check->survey;
	uint64_t parent = walked->ino == FS_ROOT_INO ? 0 : walked->parent;

	checker_found(check, ARRAY_RESERVE(survey->directories, survey->directory_capacity,
					   survey->directory_count + 1));
	if (check->error == 0)
		survey->directories[survey->directory_count++] = (struct directory_link){
			.ino = walked->ino,
			.parent = parent & (FS_INO_LIMIT - 1),
		};
}

static void check_other_names(struct checker *check, const struct walked_inode *walked)
{
	CLEANUP(buffer_release) struct buffer name = { 0 };
	CLEANUP(cursor_close) struct cursor links = { 0 };
	const struct key_fields *link = &links.fields;

	cursor_open_kind(&links, check, walked->ino, KEY_LINK);
	while (cursor_next(&links)) {
		struct subject subject = { .ino = walked->ino };

		if (!links.parsed ||
		    (link->parent == walked->parent && link->cookie == walked->cookie) ||
		    !checker_follow(check, link, &name))
			continue;

		subject.directory = link->parent;
		subject.name = buffer_slice(&name);
		if (flaw(check, FLAW_DIRECTORY_LINKED_TWICE, subject,
			 "the directory has another name, in inode %" PRIu64, walked->parent)) {
			entry_replace(check, link, (struct dir_entry){ 0 });
			checker_commit(check);
		}
	}
}

static void check_nameless(struct checker *check, struct walked_inode *walked)
{
	struct subject subject = about_inode(walked->ino);
	struct fs_key record = key_of_orphan(walked->ino);

	if (walked->inode.links > 0 ||
	    (walked->entries > 0 && !inode_is_orphan_tree(&walked->inode))) {
		if (ino_is_hidden(walked->ino)) {
			check_nameless_hidden(check, walked);
		} else if (flaw(check, FLAW_UNREACHABLE, subject,
				"no directory is known to hold it")) {
			walked->parent = lost_and_found(check);
			entry_add_numbered(check, walked->parent, walked->ino,
					   walked->inode.mode & S_IFMT);
			checker_commit(check);
		}
	} else if (!checker_has(check, record) &&
		   flaw(check, FLAW_ORPHAN_UNLISTED, subject,
			"it was deleted, but is not listed as an orphan")) {
		checker_put_empty(check, record);
		checker_commit(check);
	}
}

void check_reachable(struct checker *check, struct walked_inode *walked)
{
	bool is_directory = S_ISDIR(walked->inode.mode);

	if (walked->ino != FS_ROOT_INO && walked->names == 0)
		check_nameless(check, walked);
	else if (is_directory && walked->names > 1)
		check_other_names(check, walked);
	if (is_directory)
		remember_directory(check, walked);
}

static struct directory_link *parent_of(const struct survey *survey,
					const struct directory_link *directory)
{
	uint64_t ino = directory->parent;

	return bsearch(&ino, survey->directories, survey->directory_count, sizeof(*directory),
		       compare_inos);
}

static void break_cycle(struct checker *check, uint64_t ino)
{
	CLEANUP(cursor_close) struct cursor links = { 0 };
	uint64_t home = lost_and_found(check);

	/* One batch for each, as two edits of one bucket would undo each other. */
	cursor_open_kind(&links, check, ino, KEY_LINK);
	if (cursor_next(&links) && links.parsed)
		entry_replace(check, &links.fields, (struct dir_entry){ 0 });
	checker_commit(check);
	entry_add_numbered(check, home, ino, S_IFDIR);
	checker_commit(check);
}

void check_cycles(struct checker *check)
{
	const struct survey *survey = &check->survey;

	for (size_t i = 0; i < survey->directory_count; i++) {
		struct directory_link *at = &survey->directories[i];

		for (; at && at->visit == UNVISITED; at = parent_of(survey, at))
			at->visit = ON_PATH;
		if (at && at->visit == ON_PATH &&
		    flaw(check, FLAW_CYCLE, about_inode(at->ino),
			 "the directory lies within itself"))
			break_cycle(check, at->ino);

		at = &survey->directories[i];
		for (; at && at->visit == ON_PATH; at = parent_of(survey, at))
			at->visit = SETTLED;
	}
}
