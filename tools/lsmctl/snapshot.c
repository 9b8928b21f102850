/* Snapshots are made and deleted by mkdir and rmdir, so the kernel keeps its own caches right. */
#include "base/size.h"
#include "fs_retention.h"
#include "lsmctl/commands.h"
#include "lsmctl/output.h"
#include "lsmctl/snapshot_list.h"
#include "lsmctl/snapshot_source.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <time.h>
#include <unistd.h>

int snapshot_check_name(const char *name)
{
	int r = fs_snapshot_check_name(name);

	if (r == -ENAMETOOLONG)
		return fail(r, "a snapshot's name is too long past %d bytes", FS_NAME_MAX);
	if (r < 0)
		return fail(r, "'%s' cannot name a snapshot: it must be a file name, with no slash",
			    escape(name).text);
	return 0;
}

static int refuse_held(const struct target *target, const char *name)
{
	return fail(-EPERM, "%s: the snapshot '%s' is held; `lsmctl snapshot release` ends that",
		    escape(target->mount->point).text, escape(name).text);
}

static int change(const struct target *target, const char *name, bool create)
{
	struct escaped_text point = escape(target->mount->point), shown = escape(name);
	char path[sizeof(FS_SNAPSHOTS_NAME "/") + FS_NAME_MAX];
	int r;

	snprintf(path, sizeof(path), FS_SNAPSHOTS_NAME "/%s", name);
	r = create ? mkdirat(target->root, path, 0755) : unlinkat(target->root, path, AT_REMOVEDIR);
	if (r == 0)
		return 0;

	r = -errno;
	if (r == -EACCES)
		return refuse_stranger(target->mount->point);
	if (r == -EEXIST)
		return fail(r, "%s already has a snapshot '%s'; choose another name", point.text,
			    shown.text);
	if (r == -EPERM && !create)
		return refuse_held(target, name);
	/* It was listed a moment ago, so the schedule or another command has deleted it. */
	if (r == -ENOENT && !create)
		return 0;
	return fail(r, "%s: cannot %s the snapshot '%s': %s", point.text,
		    create ? "create" : "delete", shown.text, strerror(-r));
}

static struct time_text name_by_time(void)
{
	struct time_text name;
	struct timespec now;
	struct tm utc;
	size_t size;

	clock_gettime(CLOCK_REALTIME, &now);
	size = strftime(name.text, sizeof(name.text), "%FT%H%M%S", gmtime_r(&now.tv_sec, &utc));
	snprintf(name.text + size, sizeof(name.text) - size, ".%03ldZ",
		 now.tv_nsec / (long)NS_PER_MS);
	return name;
}

int run_snapshot_create(const struct arguments *arguments)
{
	CLEANUP(target_close) struct target target = { 0 };
	struct time_text chosen = name_by_time();
	const char *name = arguments->operands[1] ? arguments->operands[1] : chosen.text;
	int r = snapshot_check_name(name);

	if (r >= 0)
		r = target_open_root(&target, arguments->operands[0]);
	if (r >= 0)
		r = target_write_back(&target);
	if (r >= 0)
		r = change(&target, name, true);
	if (r >= 0 && name == chosen.text)
		puts(name);
	return r;
}

static int print_snapshot(void *context, const struct fs_record *record)
{
	bool *has_heading = context;
	uint64_t held = record->numbers[2];

	if (!*has_heading)
		printf("%-19s  %-16s  %s\n", "CREATED", "HOLDS (ESTIMATE)", "NAME");
	*has_heading = true;
	printf("%-19s  %16s  %s\n", time_format(record->numbers[1]).text,
	       held == UINT64_MAX ? "unknown" : size_format(held).text,
	       escape(record->words[0]).text);
	return 0;
}

static const char *origin_name(uint64_t origin)
{
	static const char *const names[] = {
		[FS_ORIGIN_USER] = "user",
		[FS_ORIGIN_SCHEDULE] = "schedule",
		[FS_ORIGIN_UNDO] = "undo",
	};

	return origin < ARRAY_SIZE(names) ? names[origin] : "unknown";
}

static int print_snapshot_json(void *context, const struct fs_record *record)
{
	uint64_t held = record->numbers[2];

	return print_json(json_pack("{so sI sI so sb ss}", "name", json_of_name(record->words[0]),
				    "id", (json_int_t)record->numbers[0], "created_ns",
				    (json_int_t)record->numbers[1], "held_bytes",
				    json_if_known(held != UINT64_MAX, (json_int_t)held), "on_hold",
				    (record->numbers[3] & LSM_SNAPSHOT_HELD) != 0, "origin",
				    origin_name(record->numbers[4])));
}

int run_snapshot_list(const struct arguments *arguments)
{
	bool has_heading = false;
	struct call call = {
		.request = { .command = FS_COMMAND_SNAPSHOTS, .numbers = { true } },
		.doing = "list the snapshots",
		.on_record = arguments->json ? print_snapshot_json : print_snapshot,
		.context = &has_heading,
	};

	return snapshot_source_call(arguments, &call);
}

/* All names are checked before anything is done with one. */
static int select_named(struct snapshot_list *list, const struct target *target, char *const *names)
{
	int r = snapshot_list_fetch(list, target);

	for (; r == 0 && *names; names++) {
		ssize_t at = snapshot_list_find(list, target, *names);

		if (at < 0)
			return (int)at;
		list->selected[at] = true;
	}
	return r;
}

static int rehearse_deletion(const struct snapshot_list *list, const struct target *target)
{
	struct fs_usage usage = { 0 };
	bool any = false;
	int r;

	for (size_t i = 0; i < list->count; i++) {
		if (list->selected[i])
			printf("would delete %s\n", escape(list->items[i].name).text);
		any |= list->selected[i];
	}
	r = any ? snapshot_list_measure(list, target, 0, &usage) : 0;
	if (r == 0)
		printf("would free %s\n", size_format(usage.selected_only).text);
	return r;
}

static int delete_selected(const struct snapshot_list *list, const struct target *target, bool tell)
{
	int r = 0;

	for (size_t i = 0; i < list->count && r == 0; i++) {
		if (!list->selected[i])
			continue;

		r = change(target, list->items[i].name, false);
		if (r == 0 && tell)
			printf("deleted %s\n", escape(list->items[i].name).text);
	}
	return r;
}

int run_snapshot_delete(const struct arguments *arguments)
{
	CLEANUP(target_close) struct target target = { 0 };
	CLEANUP(snapshot_list_free) struct snapshot_list list = { 0 };
	int r = target_open_root(&target, arguments->operands[0])
			?: select_named(&list, &target, arguments->all_operands + 1);

	if (r < 0)
		return r;

	for (size_t i = 0; i < list.count; i++)
		if (list.selected[i] && snapshot_is_held(&list.items[i]))
			return refuse_held(&target, list.items[i].name);
	return arguments->dry_run ? rehearse_deletion(&list, &target)
				  : delete_selected(&list, &target, false);
}

int run_snapshot_prune(const struct arguments *arguments)
{
	CLEANUP(target_close) struct target target = { 0 };
	CLEANUP(snapshot_list_free) struct snapshot_list list = { 0 };
	uint64_t matched = 0;
	int r = target_open_root(&target, arguments->operands[0])
			?: snapshot_list_fetch(&list, &target);

	if (r < 0)
		return r;

	for (size_t i = list.count; i-- > 0;) {
		const char *name = list.items[i].name;

		if ((arguments->name && fnmatch(arguments->name, name, 0) != 0) ||
		    matched++ < arguments->keep)
			continue;

		list.selected[i] = !snapshot_is_held(&list.items[i]);
		if (!list.selected[i])
			complain("keeping '%s', which is held", escape(name).text);
	}
	if (arguments->name && matched == 0)
		complain("no snapshot's name matches '%s'", escape(arguments->name).text);
	return arguments->dry_run ? rehearse_deletion(&list, &target)
				  : delete_selected(&list, &target, true);
}

static int set_holds(const struct arguments *arguments, bool held)
{
	CLEANUP(target_close) struct target target = { 0 };
	CLEANUP(snapshot_list_free) struct snapshot_list list = { 0 };
	struct call call = {
		.request = { .command = FS_COMMAND_HOLD, .numbers = { held } },
		.doing = held ? "hold the snapshot" : "release the snapshot",
	};
	int r = target_open(&target, arguments->operands[0])
			?: select_named(&list, &target, arguments->all_operands + 1);

	for (size_t i = 0; i < list.count && r == 0; i++) {
		memcpy(call.request.name, list.items[i].name, sizeof(call.request.name));
		if (list.selected[i])
			r = target_call(&target, &call);
		else if (!arguments->operands[1] && snapshot_is_held(&list.items[i]))
			puts(escape(list.items[i].name).text);
	}
	return r;
}

int run_snapshot_hold(const struct arguments *arguments)
{
	return set_holds(arguments, true);
}

int run_snapshot_release(const struct arguments *arguments)
{
	return set_holds(arguments, false);
}

int run_snapshot_rename(const struct arguments *arguments)
{
	const char *name = arguments->operands[1], *new_name = arguments->operands[2];
	struct call call = {
		.request.command = FS_COMMAND_RENAME_SNAPSHOT,
		.doing = "rename the snapshot",
	};
	int r = snapshot_check_name(name) ?: snapshot_check_name(new_name);

	if (r < 0)
		return r;

	snprintf(call.request.name, sizeof(call.request.name), "%s", name);
	snprintf(call.request.path, sizeof(call.request.path), "%s", new_name);
	return call_at(arguments->operands[0], &call);
}
