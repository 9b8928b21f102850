/*
 * The settings that a store remembers, as lines of NAME=VALUE in its lsm_config text.
 *
 * A store may come from anyone. So a line counts only if the table of options lets it be stored,
 * and those of the remote only with an approval: an empty file in the user's own fs_store_home(),
 * named by a hash of those lines and of where the store is. No copy of a store brings one along.
 *
 * Lines that start with '@' are notes. They say what a mount was given with -o, so that a later
 * one can warn if it is left out, and they never take effect.
 *
 * A failure leaves a message in `error`. fs_settings_read() and fs_settings_apply() escape it for
 * the terminal. The functions that change settings do not, since lsmctl escapes what a daemon says.
 */
#pragma once

#include "lsm_config.h"
#include "option_table.h"

/* ---- Approvals: `home` is from fs_store_home(), and `store` is canonical ---- */

/* Durably records that the user has chosen `text` for the directory that is now at `store`. */
MUST_CHECK int fs_approval_add(const char *home, const char *store, const char *text);
bool fs_approval_exists(const char *home, const char *store, const char *text);
void fs_approval_remove(const char *home, const char *store, const char *text);

/* ---- Settings ---- */

/* Set the first three fields, which are borrowed, and zero the rest. It may be copied. */
struct fs_settings {
	const char *home; /* empty if it is out of reach, and then nothing is approved */
	const char *store;
	const char *vouched; /* or NULL: a text that has counted in this mount, and still does */
	struct lsm_config config;
	bool is_approved;  /* the remote's lines count */
	bool must_approve; /* they were edited since they were read or written */
};

/* Leaves out what a fork has of its origin's remote and notes. */
void fs_settings_take(struct fs_settings *settings, const struct lsm_config *config);

/* The same from a store that need not be open. `key` is NULL for a plain one. */
MUST_CHECK int fs_settings_read(struct fs_settings *settings, const struct lsm_master_key *key,
				struct lsm_error *error);

/* The text of the line or the note, whether or not it counts; empty if there is none. */
struct option_text fs_settings_value(const struct fs_settings *settings, const char *name);
struct option_text fs_settings_note(const struct fs_settings *settings, const char *name);

/*
 * Applies those that count and that `options` was not given. Returns false, and names one in
 * `error`, if it has passed over lines that this release cannot use.
 */
bool fs_settings_apply(const struct fs_settings *settings, struct options *options,
		       struct lsm_error *error);

/* Each appends an edit, which is a word and a NUL. A switch may have NULL for its value. */
void fs_edits_set(struct buffer *edits, const char *name, const char *value);
void fs_edits_unset(struct buffer *edits, const char *name);
/* It is stored only if the setting has no value by then. */
void fs_edits_suggest(struct buffer *edits, const char *name, const char *value);

#define FOR_EACH_EDIT(edits)                                                                       \
	for (const char *edit = (const char *)(edits).data;                                        \
	     (edits).size > 0 && edit < (const char *)(edits).data + (edits).size;                 \
	     edit += strlen(edit) + 1)

/* Whether any is for `row` or, if that is NULL, for a setting that needs approval. */
bool fs_edits_touch(struct slice edits, const struct option_row *row);

/*
 * Changes `settings` in memory, and checks that a mount would accept the result. An edit of the
 * remote discards those of its lines that lack approval. After a failure, discard `settings`.
 */
MUST_CHECK int fs_settings_edit(struct fs_settings *settings, struct slice edits,
				struct lsm_error *error);

/* Notes the size and the remote that a mount was given. -E2BIG if there is no room for them. */
MUST_CHECK int fs_settings_note_given(struct fs_settings *settings, const struct options *options,
				      const char *given);

/* Approves the remote's lines, if they were edited. fs_settings_write() starts with this. */
MUST_CHECK int fs_settings_approve(struct fs_settings *settings, struct lsm_error *error);

/* Replaces `old` in the open store, durably. After a failure or a crash, either one holds whole. */
MUST_CHECK int fs_settings_write(struct fs_settings *settings, const struct fs_settings *old,
				 struct lsm *db, struct lsm_error *error);

/* ---- Reporting ---- */

enum fs_setting_source {
	FS_SOURCE_DEFAULT,
	FS_SOURCE_STORE,
	FS_SOURCE_OPTION,
};

/* Why what the store says is not in force. */
enum fs_setting_state {
	FS_SETTING_IN_FORCE,
	FS_SETTING_WAITS, /* for the next mount */
	FS_SETTING_OVERRIDDEN,
	FS_SETTING_UNAPPROVED,
};

struct fs_setting {
	const char *name, *value;
	const char *stored; /* empty for none */
	enum fs_setting_source source;
	enum fs_setting_state state;
};

/* A negative result ends the report, which returns it. */
typedef int (*fs_setting_fn)(void *context, const struct fs_setting *setting);

/* One that applies each value to a struct options. */
MUST_CHECK int fs_setting_adopt(void *options, const struct fs_setting *setting);

/* Of a mount that has `running` in force and was `given` a list; with NULL, of the next mount. */
MUST_CHECK int fs_settings_report(const struct fs_settings *settings, const struct options *running,
				  const char *given, fs_setting_fn fn, void *context);
