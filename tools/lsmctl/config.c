/* The command config. */
#include "lsmctl/config.h"

#include "failure.h"
#include "lsm_directory.h"
#include "lsmctl/commands.h"
#include "lsmctl/output.h"
#include "lsmctl/store.h"
#include "lsmctl/target.h"
#include "remote_access.h"

#include <ctype.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

int configured_store_find(struct configured_store *store, const struct arguments *arguments,
			  bool read_only)
{
	int r = store_resolve(arguments->operands[0], &store->path);

	if (r < 0)
		return r;

	r = read_mounts(&store->mounts);
	if (r < 0)
		return r;
	if (fs_store_home(&store->home) < 0)
		store->home = strdup("");
	if (!store->home)
		return fail(-ENOMEM, "out of memory");

	store->mount = fs_mounts_live_of(&store->mounts, store->path);
	return store->mount ? store_check_key_given(store->path, &arguments->key)
			    : store_unlock(store->path, read_only, &arguments->key, &store->key);
}

void configured_store_release(struct configured_store *store)
{
	lsm_master_key_free(store->key);
	fs_mounts_release(&store->mounts);
	free(store->home);
	free(store->path);
}

/* ---- A mounted store ---- */

struct receiver {
	fs_setting_fn fn;
	void *context;
};

static int receive(void *context, const struct fs_record *record)
{
	const struct receiver *receiver = context;
	struct fs_setting setting = { record->words[0], record->words[1], record->words[2],
				      (enum fs_setting_source)record->numbers[0],
				      (enum fs_setting_state)record->numbers[1] };

	if (record->kind != FS_RECORD_SETTING || record->numbers[0] > FS_SOURCE_OPTION ||
	    record->numbers[1] > FS_SETTING_UNAPPROVED)
		return -EBADMSG;
	return receiver->fn(receiver->context, &setting);
}

static int ask_daemon(const struct fs_mount *mount, struct slice edits, struct receiver receiver)
{
	CLEANUP(target_close) struct target target = { 0 };
	struct call call = {
		.request.command = edits.size > 0 ? FS_COMMAND_CONFIGURE : FS_COMMAND_SETTINGS,
		.doing = edits.size > 0 ? "change the settings" : "read the settings",
		.on_record = receive,
		.context = &receiver,
	};

	if (edits.size > sizeof(call.request.data))
		return fail(-E2BIG, "that is too much for one command; give fewer settings");

	slice_copy_to(edits, call.request.data);
	call.request.data_size = (uint32_t)edits.size;
	return target_open_mount(&target, mount) ?: target_call(&target, &call);
}

/* ---- An unmounted store ---- */

static struct fs_options engine_options(const struct fs_settings *settings)
{
	struct lsm_error ignored;
	struct options options;

	options_init(&options);
	fs_settings_apply(settings, &options, &ignored);
	return options.fs;
}

static int write_and_tune(struct fs_settings *next, const struct fs_settings *old, struct lsm *db,
			  struct lsm_error *error)
{
	struct fs_options options = engine_options(next);
	struct fs_settings present = *old;
	struct lsm_config config;

	lsm_config_get(db, &config);
	fs_settings_take(&present, &config);
	if (strcmp(present.config.text, old->config.text) != 0)
		return fail_with(error, -EAGAIN,
				 "another program has just changed them; try again");
	return fs_settings_write(next, old, db, error) ?: lsm_tune(db, &options.lsm, error);
}

static int change_store(const struct configured_store *store, struct fs_settings *settings,
			struct slice edits, struct lsm_error *error)
{
	CLEANUP(remote_access_release) struct remote_access access = { 0 };
	struct fs_settings old = *settings;
	uint64_t old_cap = engine_options(&old).lsm.capacity;
	struct fs_options options;
	struct fs *fs;
	int closed, r = fs_settings_edit(settings, edits, error);

	if (r < 0)
		return r;

	/* The higher of the two caps leaves room for the change itself. */
	options = engine_options(settings);
	if (options.lsm.capacity > 0)
		options.lsm.capacity = old_cap > 0 ? MAX(old_cap, options.lsm.capacity) : 0;
	options.lsm.key = store->key;
	remote_access_init(&access, NULL, NULL);
	remote_access_directory(&access, store->path, &options.lsm);
	r = fs_open(store->path, &options, &fs, error);
	if (r < 0)
		return r;

	r = write_and_tune(settings, &old, fs_store(fs), error);
	closed = fs_close(fs);
	if (r == 0 && closed < 0)
		complain("warning: the settings are stored, but closing %s failed: %s; run lsmfsck",
			 escape(store->path).text, lsm_strerror(closed));
	return r;
}

static int configure(const struct configured_store *store, struct slice edits,
		     struct receiver receiver)
{
	struct fs_settings settings = { .home = store->home, .store = store->path };
	struct lsm_error error;
	int r;

	if (store->mount)
		return ask_daemon(store->mount, edits, receiver);

	r = fs_settings_read(&settings, store->key, &error);
	if (r == -ENOENT)
		return fail(r, "there is no store at %s; mount it once to create it",
			    escape(store->path).text);
	if (r < 0)
		return fail(r, "%s%s", error.message, r == -EUCLEAN ? "; run lsmfsck" : "");

	r = edits.size > 0 ? change_store(store, &settings, edits, &error) : 0;
	if (r < 0)
		return fail(r, "%s: cannot change the settings: %s", escape(store->path).text,
			    escape(error.message).text);

	r = fs_settings_report(&settings, NULL, NULL, receiver.fn, receiver.context);
	return r < 0 ? fail(r, "out of memory") : 0;
}

int configured_store_options(const struct configured_store *store, struct options *options)
{
	return configure(store, slice_of(NULL, 0), (struct receiver){ fs_setting_adopt, options });
}

/* ---- The command line ---- */

/* Without what a copy from a file or a web page brings along. */
static char *copy_trimmed(const char *text, size_t size)
{
	const char *end = text + size;

	if (size >= strlen(BYTE_ORDER_MARK) &&
	    strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		text += strlen(BYTE_ORDER_MARK);
	while (text < end && isspace((unsigned char)*text))
		text++;
	while (text < end && isspace((unsigned char)end[-1]))
		end--;
	return strndup(text, (size_t)(end - text));
}

static int add_directory_edit(struct buffer *edits, const char *value)
{
	CLEANUP(freep) char *path = NULL;
	struct lsm_error error;
	size_t size = strlen(value);
	/* As -o needs them around a comma. */
	bool is_quoted = size >= 2 && value[0] == '"' && value[size - 1] == '"';
	CLEANUP(freep) char *text = is_quoted ? strndup(value + 1, size - 2) : strdup(value);

	if (!text)
		return fail(-ENOMEM, "out of memory");
	if (remote_directory_path(text, &path, &error) < 0)
		return fail(-EINVAL, "remote=: %s", escape(error.message).text);

	fs_edits_set(edits, "remote", path);
	return 0;
}

/* A mount would refuse it, but by then the user may not be looking. */
static int check_directory_edits(const struct configured_store *store, struct slice edits)
{
	struct lsm_error error;

	FOR_EACH_EDIT(edits) {
		const char *path = edit + strlen("remote=");

		if (strncmp(edit, "remote=/", strlen("remote=/")) != 0)
			continue;
		if (remote_check_apart(path, store->path, NULL, &error) < 0)
			return fail(-EINVAL, "remote=: %s", escape(error.message).text);
		if (!lsm_directory_is_backup(path))
			return fail(-ENOENT,
				    "remote=: there is no backup at %s; mount its disk, start one "
				    "with `lsmctl push --create`, or give s3://BUCKET/PREFIX",
				    escape(path).text);
	}
	return 0;
}

/* Checks what the table cannot, and gives a path or a server that a later mount will find too. */
static int add_remote_edit(struct buffer *edits, struct buffer *suggestions, const char *name,
			   const char *value)
{
	CLEANUP(remote_access_release) struct remote_access access = { 0 };
	CLEANUP(freep) char *endpoint = NULL;
	struct s3_settings place = { 0 };
	struct lsm_error error;

	if (strcmp(name, "remote") == 0 && remote_is_directory(value))
		return add_directory_edit(edits, value);

	if (strcmp(name, "credentials") == 0) {
		remote_access_init(&access, NULL, value);
		place.credentials = value = access.credentials;
	} else {
		*(strcmp(name, "remote") == 0 ? &place.url : &place.endpoint) = value;
	}
	if (s3_resolve(&place, &endpoint, &error) < 0)
		return fail(-EINVAL, "%s=: %s", name, escape(error.message).text);

	fs_edits_set(edits, name, value);
	if (place.url && endpoint)
		fs_edits_suggest(suggestions, "endpoint", endpoint);
	return 0;
}

static int add_edit(struct buffer *edits, struct buffer *suggestions, const char *word)
{
	const char *equals = strchrnul(word, '='), *rest = equals + (*equals == '=');
	CLEANUP(freep) char *name = copy_trimmed(word, (size_t)(equals - word));
	CLEANUP(freep) char *value = copy_trimmed(rest, strlen(rest));
	const struct option_row *row = name ? option_find(name) : NULL;
	const char *comma = strchr(word, ',');

	if (!name || !value)
		return fail(-ENOMEM, "out of memory");
	if (!isalpha((unsigned char)*name))
		return fail(-EINVAL, "a setting is like NAME=VALUE, with no blank in between");
	if (comma && option_find(comma + 1) &&
	    (!row || row->kind != OPTION_TEXT || strchr(comma, '=')))
		return fail(-EINVAL, "put blanks between settings, not commas");

	if (row && row->storage == OPTION_APPROVED && row->kind == OPTION_TEXT && *value &&
	    strcmp(value, OPTION_NO_TEXT) != 0)
		return add_remote_edit(edits, suggestions, name, value);

	fs_edits_set(edits, name, *equals ? value : NULL);
	return 0;
}

static int collect_edits(const struct arguments *arguments, struct buffer *edits)
{
	CLEANUP(buffer_release) struct buffer suggestions = { 0 };
	int r = 0;

	for (size_t i = 0; i < arguments->unset_count; i++) {
		CLEANUP(freep)
		char *name = copy_trimmed(arguments->unset[i], strlen(arguments->unset[i]));

		edits->failed |= !name;
		fs_edits_unset(edits, name ?: "");
	}
	for (size_t i = 1; r == 0 && i < OPERANDS_MAX && arguments->operands[i]; i++)
		r = add_edit(edits, &suggestions, arguments->operands[i]);

	buffer_append(edits, buffer_slice(&suggestions));
	return r == 0 && (edits->failed || suggestions.failed) ? fail(-ENOMEM, "out of memory") : r;
}

/* ---- Output ---- */

struct listing {
	struct slice edits; /* if there are any, only their settings are shown */
	bool json, has_heading;
};

static const char *const sources[] = { "default", "store", "option" };

static void print_remark(const struct fs_setting *setting)
{
	const char *stored = *setting->stored ? setting->stored : "the default";

	if (setting->state == FS_SETTING_WAITS)
		printf("; %s waits for the next mount", escape(stored).text);
	if (setting->state == FS_SETTING_OVERRIDDEN)
		printf("; %s is stored, but -o wins for this mount", escape(stored).text);
	if (setting->state == FS_SETTING_UNAPPROVED)
		printf("; %s was stored in another place or by another user, and does not count",
		       escape(stored).text);
}

static int show(void *context, const struct fs_setting *setting)
{
	static const char *const states[] = { "in force", "waits", "overridden", "unapproved" };
	const struct option_row *row = option_find(setting->name);
	struct listing *listing = context;

	/* The remote's settings go together, so an edit of one shows all that are set. */
	if (listing->edits.size > 0 &&
	    !(row && (fs_edits_touch(listing->edits, row) ||
		      (row->storage == OPTION_APPROVED && *setting->stored &&
		       fs_edits_touch(listing->edits, NULL)))))
		return 0;

	if (listing->json)
		return print_json(json_pack(
			"{so so ss so ss}", "name", json_of_name(setting->name), "value",
			json_of_name(setting->value), "source", sources[setting->source], "stored",
			json_of_optional(setting->stored), "state", states[setting->state]));

	if (!listing->has_heading)
		printf("%-19s %-24s %s\n", "SETTING", "VALUE", "FROM");
	listing->has_heading = true;
	printf("%-19s %-24s %s", escape(setting->name).text, escape(setting->value).text,
	       sources[setting->source]);
	print_remark(setting);
	putchar('\n');
	return 0;
}

int run_config(const struct arguments *arguments)
{
	CLEANUP(configured_store_release) struct configured_store store = { 0 };
	CLEANUP(buffer_release) struct buffer edits = { 0 };
	struct listing listing = { .json = arguments->json };
	int r = collect_edits(arguments, &edits);

	if (r == 0)
		r = configured_store_find(&store, arguments, edits.size == 0)
			    ?: check_directory_edits(&store, buffer_slice(&edits));
	if (r != 0)
		return r;

	listing.edits = buffer_slice(&edits);
	return configure(&store, listing.edits, (struct receiver){ show, &listing });
}
