#include "fs.h"
#include "fs_key.h"
#include "lsm_convert.h"
#include "lsmctl/commands.h"
#include "lsmctl/output.h"
#include "lsmctl/store.h"
#include "remote_access.h"

#include <dirent.h>
#include <signal.h>
#include <unistd.h>

struct conversion {
	const struct arguments *arguments;
	char *store, *path;
	struct lsm_master_key *old_key, *new_key; /* NULL for a plain store */
	struct fs_key_source new_source;
	struct remote_access access;
	struct fs *fs;
	struct phase_progress shown;
};

static volatile sig_atomic_t interrupted;

static void conversion_release(struct conversion *c)
{
	if (c->fs)
		fs_close(c->fs);
	remote_access_release(&c->access);
	lsm_master_key_free(c->old_key);
	lsm_master_key_free(c->new_key);
	free(c->store);
	free(c->path);
}

static int is_content(const struct dirent *entry)
{
	static const char *const harmless[] = { ".", "..", "lost+found", "LOCK" };

	for (size_t i = 0; i < ARRAY_SIZE(harmless); i++)
		if (strcmp(entry->d_name, harmless[i]) == 0)
			return 0;
	return 1;
}

/* The engine decides. This only spares the user the passphrases, and says what to do. */
static int check_place(const struct conversion *c)
{
	struct dirent **entries = NULL;
	int count = scandir(c->path, &entries, is_content, NULL), error = errno;
	bool unfinished = false;

	for (int i = 0; i < count; i++) {
		unfinished |= strcmp(entries[i]->d_name, "UNFINISHED") == 0;
		free(entries[i]);
	}
	free(entries);

	if (fs_path_within(c->path, c->store))
		return fail(-EINVAL, "%s is the store, or lies within it; choose another place",
			    escape(c->path).text);
	if (count < 0 && error != ENOENT)
		return fail(-error, "%s: %s; name a new or empty directory", escape(c->path).text,
			    strerror(error));
	if (count > 0)
		return fail(-ENOTEMPTY, "%s %s", escape(c->path).text,
			    unfinished
				    ? "holds a copy that is not finished; remove it, and try again"
				    : "is not empty; name a new or empty directory");
	return 0;
}

static int find_places(struct conversion *c)
{
	const char *given = c->arguments->operands[1];
	int r = store_resolve(c->arguments->operands[0], &c->store);

	if (r < 0)
		return r;

	r = fs_path_canonical(given, &c->path);
	if (r < 0)
		return fail(r, "cannot make %s: %s", escape(given).text, strerror(-r));
	return check_place(c) ?: store_approach(c->store, true);
}

/* These name the file that is missing, or the server that does not answer. */
static int open_source(struct conversion *c)
{
	const struct arguments *arguments = c->arguments;
	CLEANUP(lsm_slots_freep) struct lsm_slots *slots = NULL;
	struct fs_key_source source = arguments->key;
	struct fs_options options;
	struct lsm_error error;
	int r;

	c->new_source = arguments->new_key;
	c->new_source.options = "--new-keyfile or --new-key-command";

	/* Where there is only one key, --keyfile can mean no other. */
	if (arguments->encrypt && fs_key_is_given(&source) && !fs_key_is_given(&c->new_source) &&
	    lsm_slots_read(c->store, NULL, &slots, NULL) == 0) {
		c->new_source = source;
		source = (struct fs_key_source){ 0 };
	}
	r = fs_key_unlock(&source, c->store, &c->old_key, &error);
	if (r < 0)
		return fail(r, "%s", error.message);

	fs_options_init(&options);
	options.lsm.read_only = options.lsm.drop_behind = true;
	options.lsm.key = c->old_key;
	options.lsm.on_event = phase_progress_warn;
	options.lsm.event_context = &c->shown;
	remote_access_directory(&c->access, c->store, &options.lsm);
	r = fs_open(c->store, &options, &c->fs, &error);
	if (r < 0)
		return fail(r, "cannot convert: %s%s", escape(error.message).text,
			    r == -EUCLEAN ? "; run lsmfsck -y on it first" : "");
	return 0;
}

static int make_key(struct conversion *c)
{
	struct lsm_error error;
	int r = c->arguments->encrypt
			? fs_key_check_outside(&c->new_source, c->store, &error)
				  ?: fs_key_create(&c->new_source, c->path, &c->new_key, &error)
			: 0;

	return r < 0 ? fail(r, "%s", error.message) : 0;
}

static void note_signal(int number)
{
	interrupted = 1;
}

static int show_progress(void *shown, uint64_t done, uint64_t total)
{
	return interrupted ? -EINTR : phase_progress_show(shown, done, total);
}

/* A first signal lets the engine remove the part that it has made, which may be in the clear. */
static void catch_signals(void)
{
	static const int numbers[] = { SIGHUP, SIGINT, SIGTERM };
	struct sigaction action = { .sa_handler = note_signal,
				    .sa_flags = (int)(SA_RESETHAND | SA_RESTART) };
	struct sigaction before;

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
			sigaction(numbers[i], &action, NULL);
}

static int copy(struct conversion *c)
{
	struct lsm_convert_options how = {
		.key = c->new_key,
		.progress = show_progress,
		.progress_context = &c->shown,
	};
	bool made = store_make_for_owner(c->store, c->path);
	struct lsm_error error;
	int r;

	catch_signals();
	progress_init(&c->shown.progress);
	r = lsm_convert(fs_store(c->fs), c->path, &how, &error);
	progress_clear(&c->shown.progress);
	if (r < 0 && made)
		rmdir(c->path);
	if (r < 0 && interrupted)
		return fail(r, "interrupted; %s was not made", escape(c->path).text);
	return r < 0 ? fail(r, "%s", escape(error.message).text) : 0;
}

static void tell_what_is_left(const struct conversion *c)
{
	printf("%s is %s copy of %s, and has been verified. It has no remote.\n",
	       escape(c->path).text, c->new_key ? "an encrypted" : "a plain",
	       escape(c->store).text);
	if (c->new_key)
		puts("Only the new passphrase opens it; `lsmctl key add` adds others, or a "
		     "recovery key.");
	printf("The old store, its forks and its backups still hold all the old bytes, %s.\n",
	       c->old_key ? "under the old key" : "unencrypted");
	if (c->new_key)
		puts("Delete them when you are content. That does not wipe them from a disk.");
}

int run_convert(const struct arguments *arguments)
{
	CLEANUP(conversion_release)
	struct conversion c = { .arguments = arguments, .shown.phase = "converting" };
	int r;

	remote_access_init(&c.access, arguments->endpoint, arguments->credentials);
	r = find_places(&c) ?: open_source(&c) ?: make_key(&c) ?: copy(&c);
	if (r != 0)
		return r;

	store_remember(c.path);
	tell_what_is_left(&c);
	return 0;
}
