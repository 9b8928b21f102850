/* Walks a tree and makes its files, with one open directory however deep it goes. */
#include "format/order.h"
#include "inspect/extract_private.h"

#include <dirent.h>
#include <fcntl.h>
#include <search.h>
#include <unistd.h>

/* A directory that is being filled. */
struct level {
	struct entry_scan scan;
	struct inode inode;
	bool has_inode;
	uint64_t entries;
	size_t path_size;
};

struct tree_walk {
	struct extraction x;
	int top, directory; /* the destination, and the deepest level */
	struct level *levels;
	size_t depth, capacity;
	void *visited; /* for tsearch(): the directories, since damage could make a cycle */
	struct hard_links links;
};

static void close_fd(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}

static void tree_walk_release(struct tree_walk *walk)
{
	for (size_t i = 0; i < walk->depth; i++)
		entry_scan_pause(&walk->levels[i].scan);
	free(walk->levels);
	tdestroy(walk->visited, free);
	close_fd(&walk->top);
	close_fd(&walk->directory);
	buffer_release(&walk->x.path);
	free(walk->x.data);
}

/* False, and reported, if the inode cannot be read or is not of the type that its entry says. */
static bool read_inode(struct extraction *x, uint64_t ino, mode_t type, struct lsm_value *value,
		       struct inode *ret)
{
	int r = fs_view_get_inode(&x->view, ino, value, ret);

	if (r > 0 && (ret->mode & S_IFMT) == type)
		return true;
	extraction_unreadable(x, type == S_IFREG || type == S_IFDIR ? "attributes" : "file",
			      r < 0 ? r : -EIO);
	return false;
}

static bool make_regular(struct extraction *x, uint64_t ino, const struct inode *inode,
			 int directory, const char *name)
{
	int fd =
		openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_NOFOLLOW | O_CLOEXEC, 0600);

	if (!extraction_wrote(x, "file", fd))
		return false;

	extract_data(x, ino, inode, fd);
	if (inode)
		extract_attributes(x, ino, inode, (struct made_file){ fd, NULL });
	extraction_wrote(x, "data", close(fd));
	return true;
}

static bool make_special(struct extraction *x, uint64_t ino, const struct inode *inode,
			 int directory, const char *name)
{
	char target[FS_SYMLINK_MAX + 1] = "";
	bool made;

	slice_copy_to(inode->target, target);
	if (S_ISLNK(inode->mode))
		made = extraction_wrote(x, "symbolic link", symlinkat(target, directory, name));
	else
		made = extraction_wrote(
			x, "special file",
			mknodat(directory, name, (inode->mode & S_IFMT) | 0600, inode->device));
	if (made)
		extract_attributes(x, ino, inode, (struct made_file){ directory, name });
	return made;
}

/* Anything but a directory. */
static void make_leaf(struct tree_walk *walk, uint64_t ino, mode_t type, const char *name)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	struct extraction *x = &walk->x;
	uint64_t problems = x->totals.problems;
	struct inode inode;
	bool known = read_inode(x, ino, type, &value, &inode), made;
	bool has_twins = known && inode.links > 1 && walk->depth > 0;
	int linked =
		has_twins ? hard_links_link(x, &walk->links, ino, walk->directory, name) : -ENOENT;

	if (linked < 0 && linked != -ENOENT)
		extraction_refused(x, "hard link", linked);

	if (linked == 0)
		made = true;
	else if (type == S_IFREG)
		made = make_regular(x, ino, known ? &inode : NULL, walk->directory, name);
	else
		made = known && make_special(x, ino, &inode, walk->directory, name);

	x->totals.files += made;
	if (made && has_twins && linked == -ENOENT)
		hard_links_add(x, &walk->links, ino, x->totals.problems > problems, walk->directory,
			       name);
}

/* 1 the first time, else 0, or -ENOMEM. */
static int visit(struct tree_walk *walk, uint64_t ino)
{
	uint64_t *number;

	if (tfind(&ino, &walk->visited, compare_inos))
		return 0;

	number = malloc(sizeof(*number));
	if (!number)
		return -ENOMEM;
	*number = ino;
	if (tsearch(number, &walk->visited, compare_inos))
		return 1;
	free(number);
	return -ENOMEM;
}

/* Makes `fd`, which it takes over, the deepest level. */
static void push_level(struct tree_walk *walk, uint64_t ino, int fd)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	struct extraction *x = &walk->x;
	struct level *level;

	close_fd(&walk->directory);
	walk->directory = fd;
	if (ARRAY_RESERVE(walk->levels, walk->capacity, walk->depth + 1) < 0) {
		x->failure = -ENOMEM;
		return;
	}

	if (walk->depth > 0)
		entry_scan_pause(&walk->levels[walk->depth - 1].scan);
	level = &walk->levels[walk->depth++];
	*level = (struct level){ .scan = { .view = &x->view, .directory = ino },
				 .path_size = x->path.size };
	level->has_inode = read_inode(x, ino, S_IFDIR, &value, &level->inode);
	x->totals.files++;
}

static void enter_directory(struct tree_walk *walk, uint64_t ino, const char *name)
{
	int r = visit(walk, ino), fd;

	if (r <= 0) {
		extraction_unreadable(&walk->x, "directory", r < 0 ? r : -ELOOP);
		return;
	}

	fd = mkdirat(walk->directory, name, 0700);
	if (fd == 0)
		fd = openat(walk->directory, name, OPEN_DIRECTORY);
	if (extraction_wrote(&walk->x, "file", fd))
		push_level(walk, ino, fd);
}

static void leave_directory(struct tree_walk *walk)
{
	struct level *level = &walk->levels[--walk->depth];
	struct extraction *x = &walk->x;
	/* Before the mode is set, which may forbid it. */
	int parent = walk->depth > 0 ? openat(walk->directory, "..", OPEN_DIRECTORY) : -1;

	if (walk->depth > 0 && parent < 0)
		x->failure = -errno;
	if (walk->depth == 0)
		hard_links_remove(&walk->x, &walk->links);

	entry_scan_pause(&level->scan);
	if (level->has_inode ? level->entries < level->inode.entries : level->scan.damaged)
		extraction_unreadable(x, "entries", -EIO);
	if (level->has_inode)
		extract_attributes(x, level->scan.directory, &level->inode,
				   (struct made_file){ walk->directory, NULL });
	close(walk->directory);
	walk->directory = parent;
}

static void step(struct tree_walk *walk)
{
	struct level *level = &walk->levels[walk->depth - 1];
	struct extraction *x = &walk->x;
	char name[FS_NAME_MAX + 1] = "";
	struct dir_entry entry;
	int r = entry_scan_next(&level->scan, &entry);

	x->path.size = level->path_size;
	if (r == 0)
		leave_directory(walk);
	if (r > 0) {
		slice_copy_to(entry.name, name);
		buffer_printf(&x->path, "/%s", name);
		r = buffer_status(&x->path) ?: 1;
	}
	if (r < 0)
		x->failure = r;
	if (r <= 0)
		return;

	level->entries++;
	if (entry.type == S_IFDIR)
		enter_directory(walk, entry.ino, name);
	else
		make_leaf(walk, entry.ino, entry.type, name);
	extraction_progress(x);
}

static int check_empty(int directory)
{
	int fd = openat(directory, ".", OPEN_DIRECTORY), r = 0;
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;

	if (!listing) {
		r = -errno;
		close_fd(&fd);
		return r;
	}
	while (r == 0 && (entry = readdir(listing)))
		if (!name_is_dots(slice_of_string(entry->d_name)))
			r = -EEXIST;
	closedir(listing);
	return r;
}

static int extract_tree(struct tree_walk *walk, uint64_t ino, const char *name)
{
	int r, fd;

	if (mkdirat(walk->directory, name, 0700) < 0 && errno != EEXIST)
		return -errno;
	walk->top = openat(walk->directory, name, OPEN_DIRECTORY);
	if (walk->top < 0)
		return errno == ENOTDIR || errno == ELOOP ? -EEXIST : -errno;

	r = check_empty(walk->top);
	if (r == 0)
		r = visit(walk, ino);
	if (r < 0)
		return r;

	extraction_wrote(&walk->x, "mode", fchmod(walk->top, 0700));
	fd = fcntl(walk->top, F_DUPFD_CLOEXEC, 0);
	if (fd < 0)
		return -errno;

	walk->links.top = walk->top;
	push_level(walk, ino, fd);
	while (walk->depth > 0 && walk->x.failure == 0)
		step(walk);
	hard_links_remove(&walk->x, &walk->links);
	return 0;
}

/* Opens the directory that is to hold `destination`, and leaves the last name in `name`. */
static int open_parent(char *destination, const char **name)
{
	size_t size = strlen(destination);
	const char *parent = ".";
	char *slash;

	while (size > 1 && destination[size - 1] == '/')
		destination[--size] = '\0';

	*name = destination;
	slash = strrchr(destination, '/');
	if (slash) {
		*name = slash[1] ? slash + 1 : ".";
		*slash = '\0';
		parent = slash == destination ? "/" : destination;
	}
	return open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int fs_extract(struct fs_source source, const char *path, const struct fs_resolved *found,
	       const char *destination, const struct fs_extract_options *options,
	       struct fs_extract_totals *totals)
{
	CLEANUP(freep) char *copy = strdup(destination);
	CLEANUP(tree_walk_release)
	struct tree_walk walk = {
		.x = { .view = { .db = source.db, .snapshot = source.snapshot },
		       .options = options,
		       .data = malloc(EXTENT_SIZE_MAX) },
		.top = -1,
		.directory = -1,
		.links.directory = -1,
	};
	struct buffer *shown = &walk.x.path;
	const char *name;
	struct stat status;
	int r = 0;

	*totals = walk.x.totals;
	buffer_printf(shown, "%s%s", path[0] == '/' || path[0] == '#' ? "" : "/", path);
	if (!copy || !walk.x.data || shown->failed)
		return -ENOMEM;
	while (shown->size > 0 && shown->data[shown->size - 1] == '/')
		shown->size--;

	walk.directory = open_parent(copy, &name);
	if (walk.directory < 0)
		return -errno;

	if (found->type == S_IFDIR)
		r = extract_tree(&walk, found->ino, name);
	else if (fstatat(walk.directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0)
		r = -EEXIST;
	else
		make_leaf(&walk, found->ino, found->type ?: S_IFREG, name);

	*totals = walk.x.totals;
	return r < 0 ? r : walk.x.failure;
}
