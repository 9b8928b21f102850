/* Keeps the hard links within an extracted tree. */
#include "inspect/extraction.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

struct twin_name {
	char text[32];
};

/* The name tells whether the copy has problems, so that each of its paths is listed. */
static struct twin_name name_of(uint64_t ino, bool flawed)
{
	struct twin_name name;

	snprintf(name.text, sizeof(name.text), "%" PRIu64 "%s", ino, flawed ? "-flawed" : "");
	return name;
}

static bool make_directory(struct twins *twins)
{
	uint64_t random;

	if (twins->directory >= 0)
		return true;
	if (getentropy(&random, sizeof(random)) < 0)
		return false;

	snprintf(twins->name, sizeof(twins->name), ".lsmdump-links-%016" PRIx64, random);
	if (mkdirat(twins->top, twins->name, 0700) == 0)
		twins->directory = openat(twins->top, twins->name, OPEN_DIRECTORY);
	return twins->directory >= 0;
}

void twins_add(struct extraction *x, struct twins *twins, uint64_t ino, bool flawed, int directory,
	       const char *name)
{
	if (!make_directory(twins) ||
	    linkat(directory, name, twins->directory, name_of(ino, flawed).text, 0) < 0)
		extraction_refused(x, "hard link", -errno);
}

int twins_link(struct extraction *x, const struct twins *twins, uint64_t ino, int directory,
	       const char *name)
{
	if (twins->directory < 0)
		return -ENOENT;
	if (linkat(twins->directory, name_of(ino, false).text, directory, name, 0) == 0)
		return 0;
	if (errno != ENOENT ||
	    linkat(twins->directory, name_of(ino, true).text, directory, name, 0) < 0)
		return -errno;

	extraction_unreadable(x, "as under its other name", -EIO);
	return 0;
}

void twins_remove(struct extraction *x, struct twins *twins)
{
	const struct dirent *entry;
	DIR *listing;

	if (twins->directory < 0)
		return;

	/* Whatever fails here shows in the last step. */
	listing = fdopendir(twins->directory);
	while (listing && (entry = readdir(listing)))
		if (entry->d_name[0] != '.')
			unlinkat(twins->directory, entry->d_name, 0);
	if (listing)
		closedir(listing);
	else
		close(twins->directory);
	twins->directory = -1;
	extraction_wrote(x, "hard links", unlinkat(twins->top, twins->name, AT_REMOVEDIR));
}
