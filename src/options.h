/* What -o can say. */
#pragma once

#include "base/buffer.h"
#include "fs.h"

#include <stdio.h>

struct options {
	struct fs_options fs;
	bool create, remount;
	bool nofail; /* to mount(8), an absent store is no failure */
	bool sloppy; /* unknown options from here on are passed over */
	bool strict_open, no_polling;
	bool allow_other, suid, dev, exec;
	struct buffer labels; /* SELinux's options, for the kernel, each after a comma */
	struct buffer given;  /* every list that was parsed */
};

void options_init(struct options *options);
void options_release(struct options *options);

/* Applies a comma-separated list; the last word on a subject stands. Logs a failure. */
MUST_CHECK int options_parse(struct options *options, const char *list);

/* One list that says all that was parsed. */
const char *options_given(const struct options *options);

/* The name of an option that differs and that a remount cannot change, or NULL. */
const char *options_fixed_change(const struct options *running, const struct options *wanted);

/* Whether `list` has the three words that mount(8) and mount.fuse3 always add. */
bool options_come_from_mount(const char *list);

/* Appends those that concern the kernel, as libfuse spells them. */
void options_for_kernel(const struct options *options, struct buffer *out);

/* With their defaults. */
void options_print_help(FILE *out);
