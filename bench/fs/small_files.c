/*
 * small-files ACTION DIRECTORY COUNT PER_DIRECTORY: does one thing to each of COUNT
 * files of 1 KiB, and prints the seconds that it took. Changes end with an fsync.
 */
#include "base/macros.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define FILE_SIZE 1024
/* Far wider than any codec's window, so that nothing compresses. */
#define NOISE_SIZE (16 * MIB)

struct file {
	char name[64], new_name[64];
	const uint8_t *contents;
};

static bool close_after(int descriptor, bool worked)
{
	return descriptor >= 0 && close(descriptor) == 0 && worked;
}

static bool create_file(const struct file *file)
{
	int descriptor = open(file->name, O_WRONLY | O_CREAT | O_EXCL, 0644);

	return descriptor >= 0 &&
	       close_after(descriptor, write(descriptor, file->contents, FILE_SIZE) == FILE_SIZE);
}

static bool stat_file(const struct file *file)
{
	struct stat status;

	return stat(file->name, &status) == 0 && status.st_size == FILE_SIZE;
}

static bool read_file(const struct file *file)
{
	int descriptor = open(file->name, O_RDONLY);
	char contents[FILE_SIZE];

	return descriptor >= 0 &&
	       close_after(descriptor, read(descriptor, contents, FILE_SIZE) == FILE_SIZE);
}

static bool rename_file(const struct file *file)
{
	return rename(file->name, file->new_name) == 0;
}

static bool unlink_renamed_file(const struct file *file)
{
	return unlink(file->new_name) == 0;
}

static const struct action {
	const char *name;
	bool (*run)(const struct file *file);
	bool changes;
} actions[] = {
	{ "create", create_file, true },
	{ "stat", stat_file, false },
	{ "read", read_file, false },
	{ "rename", rename_file, true },
	{ "unlink", unlink_renamed_file, true },
};

static double now_s(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* The kernel's file systems need syncfs for the other files; it never reaches a FUSE daemon. */
static bool make_durable(void)
{
	int descriptor = open(".", O_RDONLY);

	return descriptor >= 0 &&
	       close_after(descriptor, syncfs(descriptor) == 0 && fsync(descriptor) == 0);
}

static bool run(const struct action *action, const uint8_t *noise, size_t count,
		size_t per_directory)
{
	for (size_t i = 0; i < count; i++) {
		struct file file = { .contents = noise + i * FILE_SIZE % NOISE_SIZE };
		size_t directory = i / per_directory;

		if (action->run == create_file && i % per_directory == 0) {
			snprintf(file.name, sizeof(file.name), "d%zu", directory);
			if (mkdir(file.name, 0755) < 0)
				return false;
		}
		snprintf(file.name, sizeof(file.name), "d%zu/file-%zu", directory, i);
		snprintf(file.new_name, sizeof(file.new_name), "d%zu/moved-%zu", directory, i);
		if (!action->run(&file))
			return false;
	}
	return !action->changes || make_durable();
}

int main(int argc, char **argv)
{
	static uint8_t noise[NOISE_SIZE];
	size_t per_directory = argc == 5 ? strtoul(argv[4], NULL, 10) : 0;

	for (size_t i = 0; i < ARRAY_SIZE(actions) && per_directory > 0; i++) {
		double start_s;

		if (strcmp(actions[i].name, argv[1]) != 0)
			continue;

		if (getrandom(noise, sizeof(noise), 0) == sizeof(noise) && chdir(argv[2]) == 0) {
			start_s = now_s();
			if (run(&actions[i], noise, strtoul(argv[3], NULL, 10), per_directory))
				return printf("%f\n", now_s() - start_s) < 0;
		}
		fprintf(stderr, "small-files: %s in %s: %s\n", argv[1], argv[2], strerror(errno));
		return 1;
	}
	fputs("usage: small-files create|stat|read|rename|unlink DIRECTORY COUNT PER_DIRECTORY\n",
	      stderr);
	return 2;
}
