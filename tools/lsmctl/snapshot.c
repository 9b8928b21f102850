/* Snapshots are made and deleted by mkdir and rmdir, so the kernel keeps its own caches right. */
#include "base/size.h"
#include "fs_snapshot.h"
#include "lsmctl/commands.h"
#include "lsmctl/output.h"
#include "lsmctl/target.h"

#include <fcntl.h>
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

/* Below a bind mount of a subdirectory, .snapshots would be an ordinary name. */
static int open_whole(struct target *target, const char *path)
{
	struct stat root;
	int r = target_open(target, path);

	if (r < 0)
		return r;
	if (fstat(target->root, &root) < 0 || root.st_ino != FS_ROOT_INO)
		return fail(-EINVAL, "%s shows only a part of the file system; use a full mount",
			    escape(target->mount->point).text);
	return 0;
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
	if (r == -ENOENT)
		return fail(r, "%s has no snapshot '%s'; `lsmctl snapshot list` shows those it has",
			    point.text, shown.text);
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
		r = open_whole(&target, arguments->operands[0]);
	if (r >= 0)
		r = target_write_back(&target);
	if (r >= 0)
		r = change(&target, name, true);
	if (r >= 0 && name == chosen.text)
		puts(name);
	return r;
}

int run_snapshot_delete(const struct arguments *arguments)
{
	CLEANUP(target_close) struct target target = { 0 };
	int r = snapshot_check_name(arguments->operands[1]);

	if (r >= 0)
		r = open_whole(&target, arguments->operands[0]);
	return r < 0 ? r : change(&target, arguments->operands[1], false);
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

static int print_snapshot_json(void *context, const struct fs_record *record)
{
	uint64_t held = record->numbers[2];

	return print_json(json_pack(
		"{so sI sI so}", "name", json_of_name(record->words[0]), "id",
		(json_int_t)record->numbers[0], "created_ns", (json_int_t)record->numbers[1],
		"held_bytes", held == UINT64_MAX ? json_null() : json_integer((json_int_t)held)));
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

	return call_at(arguments->operands[0], &call);
}

struct names {
	struct buffer text; /* each with its NUL */
	uint64_t count;
};

static int collect_name(void *context, const struct fs_record *record)
{
	struct names *names = context;

	buffer_append(&names->text, slice_of(record->words[0], strlen(record->words[0]) + 1));
	names->count++;
	return buffer_status(&names->text);
}

int run_snapshot_prune(const struct arguments *arguments)
{
	CLEANUP(target_close) struct target target = { 0 };
	struct names names = { 0 };
	struct call call = {
		.request.command = FS_COMMAND_SNAPSHOTS,
		.doing = "list the snapshots",
		.on_record = collect_name,
		.context = &names,
	};
	int r = open_whole(&target, arguments->operands[0]);

	if (r >= 0)
		r = target_call(&target, &call);
	for (size_t at = 0; r >= 0 && names.count > arguments->keep; names.count--) {
		const char *name = (const char *)names.text.data + at;

		r = change(&target, name, false);
		if (r >= 0)
			printf("deleted %s\n", escape(name).text);
		at += strlen(name) + 1;
	}
	buffer_release(&names.text);
	return r;
}
