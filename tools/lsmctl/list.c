/* The command list. */
#include "fs_store.h"
#include "lsmctl/commands.h"
#include "lsmctl/output.h"

#include <dirent.h>
#include <sys/stat.h>

static int print_store(const char *store, const char *point, const char *state, bool json)
{
	if (json)
		return print_json(json_pack("{so so ss}", "store", json_of_name(store), "mount",
					    point ? json_of_name(point) : json_null(), "state",
					    state));

	printf("%-9s  %-24s  %s\n", state, point ? escape(point).text : "-", escape(store).text);
	return 0;
}

static int print_if_unmounted(const struct fs_mounts *mounts, const char *home, const char *name,
			      bool json)
{
	CLEANUP(buffer_release) struct buffer path = { 0 };
	const char *store;
	struct stat status;

	buffer_printf(&path, "%s/%s", home, name);
	if (path.failed)
		return -ENOMEM;

	store = (const char *)path.data;
	if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 || fs_mounts_of(mounts, store) ||
	    stat(store, &status) < 0 || !S_ISDIR(status.st_mode))
		return 0;
	return print_store(store, NULL, "unmounted", json);
}

static int list_home(const struct fs_mounts *mounts, bool json)
{
	CLEANUP(freep) char *home = NULL;
	struct dirent **entries;
	int count, r = fs_store_home(&home);

	if (r < 0)
		return r;

	count = scandir(home, &entries, NULL, alphasort);
	if (count < 0)
		return errno == ENOENT ? 0 : -errno;

	for (int i = 0; i < count; i++) {
		if (r >= 0)
			r = print_if_unmounted(mounts, home, entries[i]->d_name, json);
		free(entries[i]);
	}
	free(entries);
	return r;
}

int run_list(const struct arguments *arguments)
{
	CLEANUP(fs_mounts_release) struct fs_mounts mounts = { 0 };
	int r = fs_mounts_read(&mounts);

	if (r >= 0 && !arguments->json)
		printf("%-9s  %-24s  %s\n", "STATE", "MOUNTPOINT", "STORE");
	for (size_t i = 0; r >= 0 && i < mounts.count; i++) {
		const struct fs_mount *mount = &mounts.items[i];
		const char *state = mount->read_only ? "read-only" : "mounted";

		r = print_store(mount->store, mount->point, fs_mount_dead(mount) ? "dead" : state,
				arguments->json);
	}
	if (r >= 0)
		r = list_home(&mounts, arguments->json);
	return r < 0 ? fail(r, "cannot list the stores: %s", strerror(-r)) : 0;
}
