/*
 * An extraction under way.
 *
 * It stays within its destination because every file is made anew, by a name
 * without a slash, relative to a directory that it has made itself and that
 * nobody else can enter until it is complete.
 */
#pragma once

#include "inspect/entry_scan.h"

#define OPEN_DIRECTORY (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

struct extraction {
	struct fs_view view;
	const struct fs_extract_options *options;
	struct fs_extract_totals totals;
	struct buffer path; /* in the store, of the file at hand */
	int failure;        /* that ends the extraction; it sticks */
	uint8_t *data;      /* room for an extent */
};

/* Reports a problem with the file at hand. */
void extraction_report(struct extraction *x, struct fs_extract_problem problem);
void extraction_unreadable(struct extraction *x, const char *part, int error);
void extraction_refused(struct extraction *x, const char *part, int error);
/* Takes a system call's result, and reports its errno if that is a failure. True for success. */
bool extraction_wrote(struct extraction *x, const char *part, ssize_t result);
void extraction_progress(struct extraction *x);

/* Fills the new file `fd`. `inode` is NULL if it cannot be read. */
void extract_data(struct extraction *x, uint64_t ino, const struct inode *inode, int fd);

/* A file that was made: the open `fd` itself, or with a name, that entry of the directory `fd`. */
struct made_file {
	int fd;
	const char *name;
};

/* Sets its owner, extended attributes, mode and times. */
void extract_attributes(struct extraction *x, uint64_t ino, const struct inode *inode,
			struct made_file file);

/*
 * While a walk lasts, each file with several names has one more in a directory of
 * its own, by which the later ones are linked without a table of paths.
 */
struct hard_links {
	int top;       /* borrowed: the destination, where that directory is made */
	int directory; /* -1 until it is needed */
	char name[40];
};

/* Keeps a file that was just made. It is `flawed` if problems were reported for it. */
void hard_links_add(struct extraction *x, struct hard_links *links, uint64_t ino, bool flawed,
		    int directory, const char *name);

/* 0, -ENOENT if no name of the file has been made yet, or why it must be copied again. */
MUST_CHECK int hard_links_link(struct extraction *x, const struct hard_links *links, uint64_t ino,
			       int directory, const char *name);

/* Removes the directory, if there is one. */
void hard_links_remove(struct extraction *x, struct hard_links *links);
