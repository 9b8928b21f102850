/* Keeps the hard links within an extracted tree. */
#include "inspect/extract_private.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

struct link_name {
	char text[32];
};

/* The name tells whether the copy has problems, so that each of its paths is listed. */
static struct link_name name_of(uint64_t ino, bool flawed)
{
	struct link_name name;

	snprintf(name.text, sizeof(name.text), "%" PRIu64 "%s", ino, flawed ? "-flawed" : "");
	return name;
}

static bool make_directory(struct hard_links *links)
{
	uint64_t random;

	if (links->directory >= 0)
		return true;
	if (getentropy(&random, sizeof(random)) < 0)
		return false;

	snprintf(links->name, sizeof(links->name), ".lsmdump-links-%016" PRIx64, random);
	if (mkdirat(links->top, links->name, 0700) == 0)
		links->directory = openat(links->top, links->name, OPEN_DIRECTORY);
	return links->directory >= 0;
}

void hard_links_add(struct extraction *x, struct hard_links *links, uint64_t ino, bool flawed,
		    int directory, const char *name)
{
	if (!make_directory(links) ||
	    linkat(directory, name, links->directory, name_of(ino, flawed).text, 0) < 0)
		extraction_refused(x, "hard link", -errno);
}

int hard_links_link(struct extraction *x, const struct hard_links *links, uint64_t ino,
		    int directory, const char *name)
{
	if (links->directory < 0)
		return -ENOENT;
	if (linkat(links->directory, name_of(ino, false).text, directory, name, 0) == 0)
		return 0;
	if (errno != ENOENT ||
	    linkat(links->directory, name_of(ino, true).text, directory, name, 0) < 0)
		return -errno;

	extraction_unreadable(x, "as under its other name", -EIO);
	return 0;
}

void hard_links_remove(struct extraction *x, struct hard_links *links)
{
	const struct dirent *entry;
	DIR *listing;

	if (links->directory < 0)
		return;

	/* Whatever fails here shows in the last step. */
	listing = fdopendir(links->directory);
	while (listing && (entry = readdir(listing)))
		if (entry->d_name[0] != '.')
			unlinkat(links->directory, entry->d_name, 0);
	if (listing)
		closedir(listing);
	else
		close(links->directory);
	links->directory = -1;
	extraction_wrote(x, "hard links", unlinkat(links->top, links->name, AT_REMOVEDIR));
}
