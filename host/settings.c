/* The lines of a store's settings: reading, editing and writing them. */
#include "fs_settings.h"

#include "base/escape.h"
#include "failure.h"

#include <sodium.h>

#define NOTE_MARK "@"
/* The note that says whose the notes and the remote's lines are. */
#define OWNER_NOTE "store"

#define FOR_EACH_LINE(text) for (const char *line = (text); *line; line = next_line(line))

static const char *next_line(const char *line)
{
	line += strcspn(line, "\n");
	return line + (*line == '\n');
}

static struct option_text text_of(const char *line)
{
	struct option_text out;

	snprintf(out.text, sizeof(out.text), "%.*s", (int)strcspn(line, "\n"), line);
	return out;
}

/* The value, if the line is `mark`, `name` and an equals sign; else NULL. */
static const char *value_in(const char *line, const char *mark, const char *name)
{
	size_t start = strlen(mark), end = start + strlen(name);

	return strncmp(line, mark, start) == 0 && strncmp(line + start, name, end - start) == 0 &&
			       line[end] == '='
		       ? line + end + 1
		       : NULL;
}

static struct option_text find_value(const char *text, const char *mark, const char *name)
{
	const char *last = "";

	FOR_EACH_LINE(text)
		last = value_in(line, mark, name) ?: last;
	return text_of(last);
}

struct option_text fs_settings_value(const struct fs_settings *settings, const char *name)
{
	return find_value(settings->config.text, "", name);
}

struct option_text fs_settings_note(const struct fs_settings *settings, const char *name)
{
	return find_value(settings->config.text, NOTE_MARK, name);
}

static void drop_line(char *text, const char *mark, const char *name)
{
	while (*text) {
		size_t size = (size_t)(next_line(text) - text);

		if (value_in(text, mark, name))
			memmove(text, text + size, strlen(text + size) + 1);
		else
			text += size;
	}
}

static int put_line(char *text, const char *mark, const char *name, const char *value)
{
	size_t size;

	if (strcmp(find_value(text, mark, name).text, value) == 0)
		return 0;

	drop_line(text, mark, name);
	size = strlen(text);
	if (snprintf(text + size, LSM_CONFIG_MAX + 1 - size, "%s%s%s=%s\n",
		     size > 0 && text[size - 1] != '\n' ? "\n" : "", mark, name,
		     value) <= (int)(LSM_CONFIG_MAX - size))
		return 0;

	text[size] = '\0';
	return -E2BIG;
}

static void drop_remote(char *text, const char *mark)
{
	FOR_EACH_OPTION(row)
		if (row->storage == OPTION_APPROVED)
			drop_line(text, mark, row->name);
}

/* What an approval covers. Empty if the store has no such line. */
static struct lsm_config remote_lines(const struct fs_settings *settings)
{
	struct lsm_config lines = { .text = "" };
	size_t size = 0;

	FOR_EACH_LINE(settings->config.text) {
		const struct option_row *row = option_find(line);
		size_t length = (size_t)(next_line(line) - line);

		if (row && row->storage == OPTION_APPROVED) {
			memcpy(lines.text + size, line, length);
			size += length;
		}
	}
	return lines;
}

static struct option_text own_id(const struct lsm_config *config)
{
	struct option_text id;

	sodium_bin2hex(id.text, sizeof(id.text), config->store_id, sizeof(config->store_id));
	return id;
}

void fs_settings_take(struct fs_settings *settings, const struct lsm_config *config)
{
	char *text = settings->config.text;
	struct lsm_config remote;

	settings->config = *config;
	if (strcmp(fs_settings_note(settings, OWNER_NOTE).text, own_id(config).text) != 0) {
		drop_remote(text, "");
		drop_line(text, NOTE_MARK, OWNER_NOTE);
		FOR_EACH_OPTION(row)
			drop_line(text, NOTE_MARK, row->name);
	}

	remote = remote_lines(settings);
	settings->must_approve = false;
	settings->is_approved = !remote.text[0] ||
				(settings->vouched && strcmp(settings->vouched, text) == 0) ||
				fs_approval_exists(settings->home, settings->store, remote.text);
}

int fs_settings_read(struct fs_settings *settings, const struct lsm_master_key *key,
		     struct lsm_error *error)
{
	struct lsm_config config;
	struct lsm_options options;
	struct lsm_error cause;
	int r;

	lsm_options_init(&options);
	options.key = key;
	r = lsm_config_read(settings->store, &options, &config, &cause);
	if (r != 0)
		return fail_with(error, r, "%s", escape(cause.message).text);

	fs_settings_take(settings, &config);
	return 0;
}

static bool counts(const struct fs_settings *settings, const struct options *options,
		   const struct option_row *row)
{
	const char *given = options_given(options);

	if (options_has_row(given, row))
		return false;
	if (row->storage != OPTION_APPROVED)
		return true;

	/* A mount that pushes nothing has no use for the rest either. */
	return settings->is_approved && !options->fs.lsm.read_only &&
	       !(options_has_row(given, option_find("remote")) && !options->remote.url[0]);
}

bool fs_settings_apply(const struct fs_settings *settings, struct options *options,
		       struct lsm_error *error)
{
	bool is_whole = true;

	FOR_EACH_LINE(settings->config.text) {
		struct option_text word = text_of(line);
		const struct option_row *row = option_find(line);
		struct lsm_error cause;

		if (*line == *NOTE_MARK)
			continue;
		if (!row || row->storage == OPTION_PER_MOUNT || !value_in(line, "", row->name) ||
		    (counts(settings, options, row) &&
		     option_apply(options, row, word.text, &cause) < 0)) {
			is_whole = false;
			describe(error, "this release cannot use the stored setting '%.200s'",
				 escape_slice(slice_of(line, strcspn(line, "=\n"))).text);
		}
	}
	return is_whole;
}

/* ---- Editing ---- */

#define EDIT_UNSET '-'
#define EDIT_SUGGEST '?'

void fs_edits_set(struct buffer *edits, const char *name, const char *value)
{
	buffer_printf(edits, "%s%s%s%c", name, value ? "=" : "", value ?: "", '\0');
}

void fs_edits_suggest(struct buffer *edits, const char *name, const char *value)
{
	buffer_printf(edits, "%c%s=%s%c", EDIT_SUGGEST, name, value, '\0');
}

void fs_edits_unset(struct buffer *edits, const char *name)
{
	buffer_printf(edits, "%c%s%c", EDIT_UNSET, name, '\0');
}

static const char *word_in(const char *edit)
{
	return edit + (*edit == EDIT_UNSET || *edit == EDIT_SUGGEST);
}

static const struct option_row *row_of(const char *edit)
{
	const struct option_row *row = option_find(word_in(edit));

	return row && word_in(edit)[strlen(row->name)] != ',' ? row : NULL;
}

bool fs_edits_touch(struct slice edits, const struct option_row *row)
{
	FOR_EACH_EDIT(edits) {
		const struct option_row *edited = row_of(edit);

		if (edited && (row ? edited == row : edited->storage == OPTION_APPROVED))
			return true;
	}
	return false;
}

static int store_word(char *text, const struct option_row *row, const char *word,
		      struct lsm_error *error)
{
	CLEANUP(options_release) struct options options = { 0 };
	int r;

	options_init(&options);
	r = option_apply(&options, row, word, error);
	if (r < 0)
		return r;
	if (strpbrk(word, "\r\n"))
		return fail_with(error, -EINVAL, "%s= cannot hold a line break", row->name);

	if (row->kind == OPTION_TEXT && !((const char *)&options)[row->offset])
		drop_line(text, "", row->name);
	else if (put_line(text, "", row->name, option_format(&options, row).text) < 0)
		return fail_with(error, -E2BIG, "the settings are too long; unset some");
	return 0;
}

static int apply_edit(struct fs_settings *settings, const char *edit, struct lsm_error *error)
{
	const struct option_row *row = row_of(edit);
	const char *word = word_in(edit);
	char *text = settings->config.text;

	/* Also one that a later release has stored. */
	if (*edit == EDIT_UNSET && fs_settings_value(settings, word).text[0] && *word != *NOTE_MARK)
		drop_line(text, "", word);
	else if (!row || (*edit == EDIT_UNSET && strchr(word, '=')))
		return fail_with(error, -EINVAL,
				 "unknown setting '%.*s'; `lsmfs --help` lists the settings",
				 (int)MIN(strcspn(word, "=") + !!row, 200), word);
	else if (row->storage == OPTION_PER_MOUNT)
		return fail_with(
			error, -EINVAL,
			"'%s' cannot be stored; give it with -o or in fstab, for each mount",
			row->name);

	if (!row || (*edit == EDIT_SUGGEST && fs_settings_value(settings, row->name).text[0]))
		return 0;

	/* The user has now decided, and needs no more warnings. */
	drop_line(text, NOTE_MARK, row->name);
	if (row == option_find("remote"))
		drop_remote(text, NOTE_MARK);
	return *edit == EDIT_UNSET ? 0 : store_word(text, row, word, error);
}

/* Lines that do not count become notes, so that the warning lasts until `remote` is decided. */
static int demote_remote(struct fs_settings *settings, struct lsm_error *error)
{
	struct fs_settings old = *settings;
	char *text = settings->config.text;

	drop_remote(text, "");
	if (!fs_settings_value(&old, "remote").text[0])
		return 0;

	drop_remote(text, NOTE_MARK);
	FOR_EACH_OPTION(row)
		if (row->storage == OPTION_APPROVED &&
		    put_line(text, NOTE_MARK, row->name, fs_settings_value(&old, row->name).text) <
			    0)
			return fail_with(error, -E2BIG, "the settings are too long; unset some");
	return 0;
}

int fs_settings_edit(struct fs_settings *settings, struct slice edits, struct lsm_error *error)
{
	CLEANUP(options_release) struct options options = { 0 };
	int r = 0;

	if (fs_edits_touch(edits, NULL)) {
		if (!settings->is_approved)
			r = demote_remote(settings, error);
		settings->is_approved = settings->must_approve = true;
	}
	FOR_EACH_EDIT(edits)
		r = r ?: apply_edit(settings, edit, error);
	if (r != 0)
		return r;

	options_init(&options);
	fs_settings_apply(settings, &options, error);
	return options_check_together(&options, error);
}

int fs_settings_note_given(struct fs_settings *settings, const struct options *options,
			   const char *given)
{
	const struct option_row *size = option_find("size");
	bool has_remote = options_has_row(given, option_find("remote")) && options->remote.url[0];
	char *text = settings->config.text;
	int r = 0;

	FOR_EACH_OPTION(row) {
		bool is_given = options_has_row(given, row);

		if (row == size ? !is_given : row->storage != OPTION_APPROVED || !has_remote)
			continue;

		if (!is_given || (row == size && options->fs.lsm.capacity == 0) ||
		    strchr(option_format(options, row).text, '\n'))
			drop_line(text, NOTE_MARK, row->name);
		else
			r = r
				    ?: put_line(text, NOTE_MARK, row->name,
						option_format(options, row).text);
	}
	return r;
}

/* ---- Writing ---- */

static int store_text(struct fs_settings *settings, struct lsm *db)
{
	char *text = settings->config.text;
	int r = *text ? put_line(text, NOTE_MARK, OWNER_NOTE, own_id(&settings->config).text) : 0;

	return r ?: lsm_config_set(db, text);
}

int fs_settings_approve(struct fs_settings *settings, struct lsm_error *error)
{
	struct lsm_config lines = remote_lines(settings);
	int r;

	if (!settings->must_approve || !lines.text[0])
		return 0;
	if (!*settings->home)
		return fail_with(
			error, -ENOENT,
			"the choice of a remote is recorded in lsmfs's home, which is out of "
			"reach; set LSMFS_HOME to a directory outside the mount");

	r = fs_approval_add(settings->home, settings->store, lines.text);
	if (r < 0)
		return fail_with(error, r, "cannot record the choice of a remote in %.200s: %s",
				 settings->home, strerror(-r));

	settings->must_approve = false;
	return 0;
}

/* The new approval comes first and the old one goes last, so that a crash leaves no gap. */
int fs_settings_write(struct fs_settings *settings, const struct fs_settings *old, struct lsm *db,
		      struct lsm_error *error)
{
	struct lsm_config before = remote_lines(old), after = remote_lines(settings);
	int r = fs_settings_approve(settings, error);

	if (r < 0)
		return r;

	if (strcmp(settings->config.text, old->config.text) != 0)
		r = store_text(settings, db);
	if (r < 0)
		return fail_with(error, r, "cannot write the settings: %s", lsm_strerror(r));

	if (before.text[0] && strcmp(before.text, after.text) != 0)
		fs_approval_remove(settings->home, settings->store, before.text);
	settings->must_approve = false;
	return 0;
}
