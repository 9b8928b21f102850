/*
 * direct-files create|stat STORE FIRST COUNT: as small-files, for the files from FIRST
 * on, but through fs/ with no mount. Prints the seconds, and the peak memory in MiB.
 */
#include "fs.h"

#include "base/macros.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <time.h>

#define FILE_SIZE 1024
#define PER_DIRECTORY 1000
/* Wider than any codec's window, so that nothing compresses. */
#define NOISE_SIZE MIB

static const struct fs_caller caller = { .umask = 022 };
static uint8_t noise[NOISE_SIZE];

static int enter_directory(struct fs *fs, bool create, uint64_t number, struct fs_attr *ret)
{
	char name[32];

	snprintf(name, sizeof(name), "d%" PRIu64, number);
	return create ? fs_mkdir(fs, &caller, FS_ROOT_INO, name, 0755, ret)
		      : fs_lookup(fs, FS_ROOT_INO, name, ret);
}

static int visit_file(struct fs *fs, bool create, uint64_t directory, uint64_t number)
{
	struct fs_attr file;
	char name[32];
	int r;

	snprintf(name, sizeof(name), "file-%" PRIu64, number);
	r = create ? fs_mknod(fs, &caller, directory, name, 0644, 0, &file)
		   : fs_lookup(fs, directory, name, &file);
	if (r < 0)
		return r;

	if (create)
		r = (int)fs_write(fs, &caller, file.stat.st_ino, 0, FILE_SIZE,
				  noise + number * FILE_SIZE % NOISE_SIZE);
	else if (file.stat.st_size != FILE_SIZE)
		r = -EIO;
	fs_forget(fs, file.stat.st_ino, 1);
	return r;
}

static int run(struct fs *fs, bool create, uint64_t first, uint64_t count)
{
	int r = 0;

	for (uint64_t start = first; start < first + count && r >= 0; start += PER_DIRECTORY) {
		struct fs_attr directory;

		r = enter_directory(fs, create, start / PER_DIRECTORY, &directory);
		if (r < 0)
			return r;

		for (uint64_t i = start; i < MIN(start + PER_DIRECTORY, first + count) && r >= 0;
		     i++)
			r = visit_file(fs, create, directory.stat.st_ino, i);
		fs_forget(fs, directory.stat.st_ino, 1);
	}
	return r < 0 ? r : fs_sync(fs);
}

static double now_s(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
	struct fs_options options;
	struct lsm_error error = { "no random bytes" };
	struct rusage usage;
	double seconds;
	struct fs *fs;
	int r, closed;

	if (argc != 5 || (strcmp(argv[1], "create") != 0 && strcmp(argv[1], "stat") != 0)) {
		fputs("usage: direct-files create|stat STORE FIRST COUNT\n", stderr);
		return 2;
	}

	fs_options_init(&options);
	options.lsm.create = strcmp(argv[1], "create") == 0;
	if (getrandom(noise, sizeof(noise), 0) != sizeof(noise) ||
	    fs_open(argv[2], &options, &fs, &error) < 0) {
		fprintf(stderr, "direct-files: %s\n", error.message);
		return 1;
	}

	seconds = now_s();
	r = run(fs, options.lsm.create, strtoull(argv[3], NULL, 10), strtoull(argv[4], NULL, 10));
	seconds = now_s() - seconds;
	closed = fs_close(fs);
	if (r < 0 || closed < 0) {
		fprintf(stderr, "direct-files: %s: %s\n", argv[2], strerror(r < 0 ? -r : -closed));
		return 1;
	}

	getrusage(RUSAGE_SELF, &usage);
	return printf("%f %ld\n", seconds, usage.ru_maxrss / 1024) < 0;
}
