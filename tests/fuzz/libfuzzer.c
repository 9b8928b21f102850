/*
 * The entry points of libFuzzer, which ignores arguments that begin with two dashes:
 *
 *   fuzzer --list                 names the targets
 *   fuzzer --target=NAME FOLDER   adds the target's seeds to a corpus, and fuzzes from there
 *   fuzzer --target=NAME FILE     runs one input again
 */
#include "fuzz/fuzz.h"

#include <limits.h>

#define ADDRESS_OF(name) &fuzz_##name,

static const struct fuzz_target *const targets[] = { FUZZ_TARGETS(ADDRESS_OF) };
static const struct fuzz_target *chosen;

static void write_seeds(const char *folder)
{
	CLEANUP(seeds_release) struct seeds seeds = { 0 };

	chosen->make_seeds(&seeds);
	for (size_t i = 0; i < seeds.count; i++) {
		const struct buffer *seed = &seeds.items[i];
		char path[PATH_MAX];
		FILE *file;

		snprintf(path, sizeof(path), "%s/seed-%zu", folder, i);
		file = fopen(path, "wb");
		REQUIRE(file && fwrite(seed->data, 1, seed->size, file) == seed->size);
		REQUIRE(fclose(file) == 0);
	}
}

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
	static const char option[] = "--target=";
	const char *first = *argc > 1 ? (*argv)[1] : "", *last = (*argv)[*argc - 1];
	bool lists = strcmp(first, "--list") == 0;
	struct stat status;

	for (size_t i = 0; i < ARRAY_SIZE(targets); i++) {
		if (lists)
			puts(targets[i]->name);
		else if (strncmp(first, option, strlen(option)) == 0 &&
			 strcmp(first + strlen(option), targets[i]->name) == 0)
			chosen = targets[i];
	}
	if (!lists && !chosen)
		fputs("fuzzer: begin with --target=NAME; --list names the targets\n", stderr);
	if (!chosen)
		exit(lists ? 0 : 2);

	protection_set(chosen->protection);
	if (stat(last, &status) == 0 && S_ISDIR(status.st_mode))
		write_seeds(last);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	chosen->run(slice_of(data, size));
	return 0;
}
