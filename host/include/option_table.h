/*
 * The one table of mount options. It serves the parser, --help, `lsmctl config` and, through
 * --help, completion. A new option is a field of struct options, a row in option_table.c and an
 * entry in lsmfs(1); its default is whatever options_init() leaves in the field.
 *
 * A "word" is NAME or NAME=VALUE, and a "list" is words with commas between them. A failure
 * leaves one line in `error`, escaped for the terminal.
 */
#pragma once

#include "base/buffer.h"
#include "fs.h"

#include <limits.h>
#include <stdio.h>

/* Texts are empty where left out, and padded with zeros so that they compare as bytes. */
struct remote_options {
	char url[1100], endpoint[1024], credentials[1024];
	uint64_t local_size, grace_ms;
	unsigned push_interval_ms, unmount_wait_ms, transfers;
	bool takeover;
};

struct key_options {
	char file[PATH_MAX], command[PATH_MAX];
	bool encrypt;
};

struct options {
	struct fs_options fs;
	struct remote_options remote;
	struct key_options key;
	char snapshots[64];             /* for retention_parse() */
	char snapshot[FS_NAME_MAX + 1]; /* to mount by itself, or empty */
	bool follow;
	unsigned follow_interval_ms;
	bool create, remount;
	uint64_t scrub_interval_ms, scrub_rate;
	bool nofail; /* to mount(8), an absent store is no failure */
	bool sloppy; /* unknown options from here on are passed over */
	bool strict_open, no_polling, supervise;
	bool allow_other, suid, dev, exec, no_symfollow;
	struct buffer labels; /* SELinux's options, escaped for libfuse, each after a comma */
	struct buffer given;  /* every list that was parsed */
};

enum option_kind {
	OPTION_SWITCH, /* sets `value`. One that can be stored also takes =yes and =no. */
	OPTION_CHOICE, /* sets the position in `choices` plus `value` */
	OPTION_SIZE,
	OPTION_COUNT,
	OPTION_PARITY, /* a percentage or a word, as lsm_options.parity */
	OPTION_TIME,   /* sets milliseconds */
	OPTION_TEXT,   /* `choices` says what of. If it can be stored, "none" empties it. */
	OPTION_LABEL,  /* SELinux's */
};

/* How a value can hold commas within a list. */
enum option_commas {
	OPTION_NO_COMMAS,
	OPTION_QUOTED_COMMAS, /* between double quotes, which a text then sheds */
	OPTION_DIGIT_COMMAS,  /* each before a digit, as in 24h,14d: no name starts with one */
};

/* A store may come from anyone, so choose by what the option could do to whoever mounts it. */
enum option_storage {
	OPTION_PER_MOUNT, /* never stored: it is secret, runs a command or widens access */
	OPTION_STORED,    /* it affects only the store, and goes wherever that goes */
	OPTION_APPROVED,  /* it says where data or keys go: stored, but void in any copy */
};

/* What a stored option changes in a running daemon, which has one function for each. */
enum option_effect {
	OPTION_NEXT_MOUNT,
	OPTION_TUNES_ENGINE,
	OPTION_TUNES_SCRUB,
	OPTION_TUNES_REMOTE,
	OPTION_TUNES_SNAPSHOTS,
	OPTION_TUNES_DEDUPE,
	OPTION_EFFECTS,
};

struct option_row {
	const char *name;
	enum option_kind kind;
	unsigned value;
	size_t offset, width; /* of the field in struct options */
	enum option_storage storage;
	enum option_effect effect;
	const char *help; /* NULL keeps it out of --help */
	const char *choices;
	enum option_commas commas;
	bool is_private;                   /* left out of options_given(), which others may read */
	bool (*accepts)(const char *text); /* for a text; NULL takes any */
	const char *expects;               /* says what that accepts, where `choices` does not */
};

/* It ends in a row with no name. */
extern const struct option_row option_table[];

/* NOLINTNEXTLINE(bugprone-macro-parentheses): `row` is a name that it declares. */
#define FOR_EACH_OPTION(row) for (const struct option_row *row = option_table; (row)->name; (row)++)

/* The row that a word or a list starts with, or NULL. */
const struct option_row *option_find(const char *text);

/* Whether the word is for mount(8) or systemd, or has no meaning here. */
bool option_is_ignored(const char *word);

/* ---- Parsing ---- */

void options_init(struct options *options);
void options_release(struct options *options);

/* Applies a word of `row`. It does not count as given. Its message is not escaped. */
MUST_CHECK int option_apply(struct options *options, const struct option_row *row, const char *word,
			    struct lsm_error *error);

/* Applies a list; a later option overrides an earlier one. */
MUST_CHECK int options_apply_list(struct options *options, const char *list,
				  struct lsm_error *error);

/* One list that says all that options_apply_list() was given. */
const char *options_given(const struct options *options);

bool options_has_word(const char *list, const char *word);
/* Whether the list has the option, with any value. */
bool options_has_row(const char *list, const struct option_row *row);

/* The ranges of the values; and with those, what must go together for a store in a directory. */
MUST_CHECK int options_check_values(const struct options *options, struct lsm_error *error);
MUST_CHECK int options_check_together(const struct options *options, struct lsm_error *error);

/* ---- Values ---- */

#define OPTION_NO_TEXT "none"

bool option_differs(const struct options *a, const struct options *b, const struct option_row *row);
void option_copy(struct options *to, const struct options *from, const struct option_row *row);

struct option_text {
	char text[PATH_MAX];
};

/* The value, exactly, as it could be typed. Not escaped. */
struct option_text option_format(const struct options *options, const struct option_row *row);

/* A line for each option that can be stored, or for each other, with its default. */
void options_print_help(FILE *out, bool stored);
