/* Makes a store of many small files, for measuring lsmfsck: many_files STORE COUNT [PER_DIRECTORY]
 */
#include "fs.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const struct fs_caller caller = { .umask = 022 };

static int make(struct fs *fs, uint64_t parent, uint64_t number, bool directory, uint64_t *ret)
{
	struct fs_attr attr;
	char name[32];
	int r;

	snprintf(name, sizeof(name), "%s-%" PRIu64, directory ? "directory" : "file", number);
	r = directory ? fs_mkdir(fs, &caller, parent, name, 0755, &attr)
		      : fs_mknod(fs, &caller, parent, name, 0644, 0, &attr);
	if (r < 0)
		return r;

	*ret = attr.stat.st_ino;
	if (!directory)
		r = (int)fs_write(fs, &caller, *ret, 0, strlen(name), name);
	fs_forget(fs, *ret, 1);
	return r;
}

int main(int argc, char **argv)
{
	uint64_t count = argc > 2 ? strtoull(argv[2], NULL, 10) : 0;
	uint64_t per_directory = argc > 3 ? strtoull(argv[3], NULL, 10) : 100;
	uint64_t directory = 0, file;
	struct fs_options options;
	struct lsm_error error;
	struct fs *fs;
	int r = 0, closed;

	if (count == 0 || per_directory == 0 || argc > 4) {
		fputs("Usage: many_files STORE COUNT [PER_DIRECTORY]\n", stderr);
		return EXIT_FAILURE;
	}

	fs_options_init(&options);
	options.lsm.create = true;
	options.lsm.durability = LSM_DURABILITY_BUFFER;
	if (fs_open(argv[1], &options, &fs, &error) < 0) {
		fprintf(stderr, "many_files: %s\n", error.message);
		return EXIT_FAILURE;
	}

	for (uint64_t i = 0; i < count && r >= 0; i++) {
		if (i % per_directory == 0)
			r = make(fs, FS_ROOT_INO, i / per_directory, true, &directory);
		if (r >= 0)
			r = make(fs, directory, i, false, &file);
	}
	closed = fs_close(fs);
	if (r < 0 || closed < 0) {
		fprintf(stderr, "many_files: %s: %s\n", argv[1], strerror(r < 0 ? -r : -closed));
		return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}
