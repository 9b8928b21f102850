/* The commands on key slots. A mounted store's daemon has the key, and makes the change. */
#include "base/size.h"
#include "fs.h"
#include "lsmctl/commands.h"
#include "lsmctl/output.h"
#include "lsmctl/store.h"
#include "lsmctl/target.h"
#include "remote_access.h"

#include <signal.h>
#include <unistd.h>

#define NO_SLOT LSM_SLOTS_MAX

/* Zero-initialise it. */
struct subject {
	char *store;
	struct fs_mounts mounts;
	const struct fs_mount *mount; /* NULL if it is not mounted */
	struct lsm_slots *slots;      /* NULL if a mounted store has lost its files of them */
	struct lsm_master_key *key;   /* only if it is not mounted */
	unsigned opened;              /* the slot that gave the key, or NO_SLOT */
};

static void subject_release(struct subject *subject)
{
	lsm_master_key_free(subject->key);
	lsm_slots_free(subject->slots);
	fs_mounts_release(&subject->mounts);
	free(subject->store);
}

static int explain_reading(int r, const char *name, const struct lsm_error *error)
{
	if (r == 0)
		return fail(-EINVAL,
			    "%s is not encrypted, so it has no keys; `lsmctl convert` makes an "
			    "encrypted copy",
			    escape(name).text);
	return r < 0 ? fail(r, "%s", escape(error->message).text) : 0;
}

/* ---- Listing ---- */

static const char *kind_name(uint32_t kind)
{
	if (kind == LSM_SLOT_PASSPHRASE)
		return "passphrase";
	return kind == LSM_SLOT_RECOVERY ? "recovery" : "unknown";
}

static int print_slot(unsigned number, const struct lsm_slot_info *info, bool json)
{
	uint64_t memory = info->memory_kib * KIB;

	if (json)
		return print_json(json_pack(
			"{si ss sI sI sI}", "slot", (int)number, "kind", kind_name(info->kind),
			"created_ns", (json_int_t)MIN(info->created_ns, (uint64_t)INT64_MAX),
			"passes", (json_int_t)info->passes, "memory_bytes", (json_int_t)memory));

	printf("%4u  %-10s  %-19s  ", number, kind_name(info->kind),
	       time_format(info->created_ns).text);
	if (info->kind == LSM_SLOT_PASSPHRASE)
		printf("%u x %s%s\n", info->passes, size_format(memory).text,
		       memory < MIB ? " (weak: for tests only)" : "");
	else
		puts("-");
	return 0;
}

static int read_slots_at(const struct arguments *arguments, struct lsm_slots **ret)
{
	CLEANUP(remote_access_release) struct remote_access access = { 0 };
	CLEANUP(freep) char *store = NULL;
	const char *name = arguments->operands[0];
	struct lsm_error error;
	int r;

	if (!names_remote(name))
		return store_resolve(name, &store)
			       ?: explain_reading(lsm_slots_read(store, NULL, ret, &error), store,
						  &error);

	remote_access_init(&access, arguments->endpoint, arguments->credentials);
	r = remote_access_open(&access, name, &error)
		    ?: lsm_slots_fetch(access.remote.objects, ret, &error);
	return explain_reading(r, name, &error);
}

int run_key_list(const struct arguments *arguments)
{
	CLEANUP(lsm_slots_freep) struct lsm_slots *slots = NULL;
	struct lsm_slot_info info;
	int r = read_slots_at(arguments, &slots);

	if (r < 0)
		return r;

	if (!arguments->json)
		printf("%4s  %-10s  %-19s  %s\n", "SLOT", "KIND", "CREATED", "COST OF A GUESS");
	for (unsigned number = 0; number < LSM_SLOTS_MAX && r == 0; number++)
		if (lsm_slots_info(slots, number, &info))
			r = print_slot(number, &info, arguments->json);
	return r < 0 ? fail(r, "out of memory") : 0;
}

/* ---- Changing ---- */

static int find_subject(struct subject *subject, const char *argument, bool adds)
{
	struct lsm_error error;
	int r;

	subject->opened = NO_SLOT;
	if (names_remote(argument))
		return fail(-EINVAL, "a remote has the keys of its store; change them there, and "
				     "push it");

	r = store_resolve(argument, &subject->store);
	if (r < 0)
		return r;

	r = read_mounts(&subject->mounts);
	if (r < 0)
		return r;

	subject->mount = fs_mounts_live_of(&subject->mounts, subject->store);
	r = subject->mount ? 0 : store_approach(subject->store, false);
	if (r < 0)
		return r;

	r = lsm_slots_read(subject->store, NULL, &subject->slots, &error);
	if (r == -ENOKEY && subject->mount)
		return adds ? 0
			    : fail(r, "%s has lost its key slots; `lsmctl scrub` writes them anew",
				   escape(subject->store).text);
	return explain_reading(r, subject->store, &error);
}

static int unlock(struct subject *subject, const struct arguments *arguments)
{
	struct lsm_error error;
	int r = subject->mount
			? 0
			: fs_key_unlock_slots(&arguments->key, subject->store, subject->slots,
					      &subject->key, &subject->opened, &error);

	return r < 0 ? fail(r, "%s", error.message) : 0;
}

/* 0 for a slot that is free. */
static uint32_t kind_of(const struct subject *subject, unsigned number)
{
	struct lsm_slot_info info;

	return subject->slots && lsm_slots_info(subject->slots, number, &info) ? info.kind : 0;
}

static unsigned count_slots(const struct subject *subject)
{
	unsigned count = 0;

	for (unsigned number = 0; number < LSM_SLOTS_MAX; number++)
		count += kind_of(subject, number) != 0;
	return count;
}

static int parse_slot(const struct subject *subject, const char *text, unsigned *ret)
{
	char *end;
	unsigned long number = strtoul(text, &end, 10);

	if (end == text || *end || number >= LSM_SLOTS_MAX || !kind_of(subject, (unsigned)number))
		return fail(-ENOENT,
			    "%s has no key slot '%s'; `lsmctl key list` shows their numbers",
			    escape(subject->store).text, escape(text).text);

	*ret = (unsigned)number;
	return 0;
}

/* The passphrase that was just given, or else the only one. */
static int guess_slot(const struct subject *subject, unsigned *ret)
{
	unsigned count = 0;

	*ret = subject->opened;
	if (kind_of(subject, *ret) == LSM_SLOT_PASSPHRASE)
		return 0;

	for (unsigned number = 0; number < LSM_SLOTS_MAX; number++) {
		if (kind_of(subject, number) == LSM_SLOT_PASSPHRASE) {
			*ret = number;
			count++;
		}
	}
	if (count == 1)
		return 0;
	return fail(-EINVAL,
		    "%s has %u passphrases, so name the slot; `lsmctl key list` shows them",
		    escape(subject->store).text, count);
}

static int take_number(void *context, const struct fs_record *record)
{
	struct fs_slot_change *change = context;

	if (record->kind == FS_RECORD_SLOT)
		change->number = (unsigned)record->numbers[0];
	return 0;
}

static int apply_mounted(const struct subject *subject, struct fs_slot_change *change)
{
	CLEANUP(target_close) struct target target = { 0 };
	struct call call = {
		.request = { .command = FS_COMMAND_CHANGE_SLOT,
			     .numbers = { change->action, change->number },
			     .data_size = sizeof(change->recipe) },
		.doing = "change the keys",
		.on_record = take_number,
		.context = change,
	};
	int r = target_open_mount(&target, subject->mount);

	memcpy(call.request.data, &change->recipe, sizeof(change->recipe));
	if (r >= 0)
		r = target_call(&target, &call);
	explicit_bzero(&call, sizeof(call));
	return r;
}

static int apply_unmounted(const struct subject *subject, struct fs_slot_change *change)
{
	CLEANUP(remote_access_release) struct remote_access access = { 0 };
	struct lsm_error error = { "" };
	struct fs_options options;
	struct fs *fs;
	int r, closed = 0;

	fs_options_init(&options);
	options.lsm.key = subject->key;
	remote_access_init(&access, NULL, NULL);
	remote_access_directory(&access, subject->store, &options.lsm);
	r = fs_open(subject->store, &options, &fs, &error);
	if (r >= 0) {
		r = fs_slot_change_apply(change, fs_store(fs), &error);
		closed = fs_close(fs);
	}
	if (r < 0)
		return fail(r, "cannot change the keys: %s", escape(error.message).text);

	/* The change stands, and a new recovery key must still be shown. */
	if (closed < 0)
		complain("warning: closing %s failed: %s; run lsmfsck", escape(subject->store).text,
			 lsm_strerror(closed));
	return 0;
}

static int apply(const struct subject *subject, struct fs_slot_change *change)
{
	return subject->mount ? apply_mounted(subject, change) : apply_unmounted(subject, change);
}

/*
 * The key is shown first: one that opens nothing does no harm, but a slot whose key nobody saw
 * may have replaced the only one that worked. It goes past the buffers of stdio.
 */
static int show_recovery_key(struct lsm_slot_recipe *recipe)
{
	char text[LSM_RECOVERY_KEY_SIZE];
	int r;

	fs_key_guard_process();
	signal(SIGPIPE, SIG_IGN);
	*recipe = (struct lsm_slot_recipe){ .kind = LSM_SLOT_RECOVERY };
	r = lsm_recovery_key_generate(text) ?: lsm_slot_derive(recipe, text, strlen(text));
	text[sizeof(text) - 1] = '\n';
	errno = ENOSPC;
	if (r == 0 && write(STDOUT_FILENO, text, sizeof(text)) != (ssize_t)sizeof(text))
		r = -errno;
	explicit_bzero(text, sizeof(text));
	return r < 0 ? fail(r, "cannot show a recovery key: %s; nothing was changed", strerror(-r))
		     : 0;
}

static int set_recovery_key(const struct subject *subject, struct fs_slot_change *change)
{
	int r = show_recovery_key(&change->recipe);

	if (r < 0)
		return r;

	r = apply(subject, change);
	if (r < 0)
		return fail(r, "do not rely on that recovery key");

	complain(
		"that is the recovery key in slot %u; it is not shown again, so write it down, and "
		"give it in place of a passphrase",
		change->number);
	return 0;
}

static int set_passphrase(const struct subject *subject, const struct arguments *arguments,
			  struct fs_slot_change *change)
{
	struct fs_key_source source = arguments->new_key;
	struct lsm_error error;
	int r;

	source.options = "--new-keyfile or --new-key-command";
	r = fs_key_check_outside(&source, subject->store, &error)
		    ?: fs_key_new_recipe(&source, subject->store, &change->recipe, &error);
	if (r < 0)
		return fail(r, "%s", error.message);

	r = apply(subject, change);
	if (r == 0)
		printf("%s key slot %u%s\n", change->action == FS_SLOT_ADD ? "added" : "changed",
		       change->number,
		       kind_of(subject, change->number) == LSM_SLOT_RECOVERY
			       ? ", whose recovery key no longer opens the store"
			       : "");
	return r;
}

static int set_slot(const struct subject *subject, const struct arguments *arguments,
		    struct fs_slot_change *change)
{
	if (!arguments->recovery)
		return set_passphrase(subject, arguments, change);
	if (fs_key_is_given(&arguments->new_key))
		return fail(-EINVAL,
			    "a recovery key is generated; leave out --recovery to give one");
	return set_recovery_key(subject, change);
}

int run_key_add(const struct arguments *arguments)
{
	CLEANUP(fs_slot_change_wipe) struct fs_slot_change change = { .action = FS_SLOT_ADD };
	CLEANUP(subject_release) struct subject subject = { 0 };
	int r = find_subject(&subject, arguments->operands[0], true) ?: unlock(&subject, arguments);

	return r ?: set_slot(&subject, arguments, &change);
}

int run_key_change(const struct arguments *arguments)
{
	CLEANUP(fs_slot_change_wipe) struct fs_slot_change change = { .action = FS_SLOT_REPLACE };
	CLEANUP(subject_release) struct subject subject = { 0 };
	const char *slot = arguments->operands[1];
	int r;

	if (arguments->recovery && !slot)
		return fail(-EINVAL, "name the slot that the new recovery key is to replace");

	r = find_subject(&subject, arguments->operands[0], false);
	if (r == 0 && slot)
		r = parse_slot(&subject, slot, &change.number);
	if (r == 0)
		r = unlock(&subject, arguments);
	if (r == 0 && !slot)
		r = guess_slot(&subject, &change.number);
	return r ?: set_slot(&subject, arguments, &change);
}

int run_key_remove(const struct arguments *arguments)
{
	struct fs_slot_change change = { .action = FS_SLOT_REMOVE };
	CLEANUP(subject_release) struct subject subject = { 0 };
	int r = find_subject(&subject, arguments->operands[0], false)
			?: parse_slot(&subject, arguments->operands[1], &change.number);
	unsigned count = count_slots(&subject);

	if (r < 0)
		return r;
	if (count == 1)
		return fail(-EPERM, "key slot %u is the last of %s; add another first",
			    change.number, escape(subject.store).text);

	if (!arguments->dry_run)
		r = unlock(&subject, arguments) ?: apply(&subject, &change);
	if (r == 0)
		printf("%s key slot %u (%s), which leaves %u\n",
		       arguments->dry_run ? "would remove" : "removed", change.number,
		       kind_name(kind_of(&subject, change.number)), count - 1);
	return r;
}
