/* The mount options: parsing, comparing and printing them. */
#pragma once

#include "base/buffer.h"
#include "fs.h"

#include <stdio.h>

/* Texts are empty where left out, and padded with zeros so that they compare as bytes. */
struct remote_options {
	char url[1100], endpoint[1024], credentials[1024];
	uint64_t local_size, grace_ms;
	unsigned push_interval_ms, unmount_wait_ms, transfers;
	bool takeover;
};

struct options {
	struct fs_options fs;
	struct remote_options remote;
	bool create, remount;
	bool nofail; /* to mount(8), an absent store is no failure */
	bool sloppy; /* unknown options from here on are passed over */
	bool strict_open, no_polling;
	bool allow_other, suid, dev, exec, no_symfollow;
	struct buffer labels; /* SELinux's options, escaped for libfuse, each after a comma */
	struct buffer given;  /* every list that was parsed */
};

void options_init(struct options *options);
void options_release(struct options *options);

/* Applies a comma-separated list; a later option overrides an earlier one. Logs a failure. */
MUST_CHECK int options_parse(struct options *options, const char *list);

/* One list that says all that was parsed. */
const char *options_given(const struct options *options);

/* The name of an option that differs and that a remount cannot change, or NULL. */
const char *options_fixed_change(const struct options *running, const struct options *wanted);

bool options_has_word(const char *list, const char *word);

/* Whether `list` has the three words that mount(8) and mount.fuse3 always add. */
bool options_come_from_mount(const char *list);

/* Appends those that concern the kernel, as libfuse spells them. */
void options_for_kernel(const struct options *options, struct buffer *out);

/* With their defaults. */
void options_print_help(FILE *out);
