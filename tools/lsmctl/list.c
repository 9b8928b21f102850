/* The command list. */
#include "fs_store.h"
#include "lsmctl/commands.h"
#include "lsmctl/output.h"
#include "lsmctl/target.h"

#include <dirent.h>
#include <sys/stat.h>

#define POINT_HEADING "MOUNTPOINT"

struct listing {
	struct fs_mounts mounts;
	bool json;
	int point_width;
};

static void print_row(const struct listing *listing, const char *state, const char *point,
		      const char *store)
{
	printf("%-9s  %-*s  %s\n", state, listing->point_width, escape(point).text,
	       escape(store).text);
}

static int print_store(const struct listing *listing, const char *state, const char *point,
		       const char *store)
{
	int r = 0;

	if (listing->json)
		r = print_json(json_pack("{so so ss}", "store", json_of_name(store), "mount_point",
					 point ? json_of_name(point) : json_null(), "state",
					 state));
	else
		print_row(listing, state, point ? point : "-", store);
	return r < 0 ? fail(r, "out of memory") : 0;
}

static int list_mounts(struct listing *listing)
{
	const struct fs_mounts *mounts = &listing->mounts;
	size_t width = strlen(POINT_HEADING);
	int r = 0;

	for (size_t i = 0; i < mounts->count; i++)
		width = MAX(width, strlen(escape(mounts->items[i].point).text));
	listing->point_width = (int)width;
	if (!listing->json)
		print_row(listing, "STATE", POINT_HEADING, "STORE");

	for (size_t i = 0; r >= 0 && i < mounts->count; i++) {
		const struct fs_mount *mount = &mounts->items[i];
		const char *state = mount->read_only ? "read-only" : "mounted";

		r = print_store(listing, fs_mount_dead(mount) ? "dead" : state, mount->point,
				mount->store);
	}
	return r;
}

static int print_if_unmounted(const struct listing *listing, const char *home, const char *name)
{
	CLEANUP(buffer_release) struct buffer path = { 0 };
	const char *store;
	struct stat status;

	buffer_printf(&path, "%s/%s", home, name);
	if (path.failed)
		return fail(-ENOMEM, "out of memory");

	store = (const char *)path.data;
	if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ||
	    fs_mounts_of(&listing->mounts, store) || stat(store, &status) < 0 ||
	    !S_ISDIR(status.st_mode))
		return 0;
	return print_store(listing, "unmounted", NULL, store);
}

static int list_home(const struct listing *listing, const char *home)
{
	struct dirent **entries;
	int r = 0, count = scandir(home, &entries, NULL, alphasort);

	if (count < 0) {
		r = -errno;
		return r == -ENOENT ? 0
				    : fail(r, "cannot list the stores in %s: %s", escape(home).text,
					   strerror(-r));
	}

	for (int i = 0; i < count; i++) {
		if (r >= 0)
			r = print_if_unmounted(listing, home, entries[i]->d_name);
		free(entries[i]);
	}
	free(entries);
	return r;
}

static bool is_directly_in(const char *path, const char *directory)
{
	return fs_path_within(path, directory) && strrchr(path, '/') == path + strlen(directory);
}

/* Those that were mounted, forked or pulled elsewhere, and are still there. */
static int list_history(const struct listing *listing, const char *home)
{
	CLEANUP(fs_mounts_release) struct fs_mounts history = { 0 };
	CLEANUP(buffer_release) struct buffer path = { 0 };
	int r;

	buffer_printf(&path, "%s/" FS_HISTORY_NAME, home);
	r = buffer_status(&path) ?: fs_mounts_read_from((const char *)path.data, &history);
	if (r < 0)
		return r == -ENOENT ? 0
				    : fail(r, "cannot read the mount history in %s: %s",
					   escape(home).text, strerror(-r));

	for (size_t i = 0; r >= 0 && i < history.count; i++) {
		const char *store = history.items[i].store;

		if (fs_mounts_of(&history, store) == &history.items[i] &&
		    !fs_mounts_of(&listing->mounts, store) && !is_directly_in(store, home) &&
		    fs_store_exists(store))
			r = print_store(listing, "unmounted", NULL, store);
	}
	return r;
}

static int list_unmounted(const struct listing *listing)
{
	CLEANUP(freep) char *home = NULL;
	int r = fs_store_home(&home);

	if (r < 0)
		return fail(r, "cannot find the default stores: %s", strerror(-r));

	r = list_home(listing, home);
	return r < 0 ? r : list_history(listing, home);
}

int run_list(const struct arguments *arguments)
{
	struct listing listing = { .json = arguments->json };
	int r = read_mounts(&listing.mounts);

	if (r < 0)
		return r;

	r = list_mounts(&listing);
	if (r >= 0)
		r = list_unmounted(&listing);
	fs_mounts_release(&listing.mounts);
	return r;
}
